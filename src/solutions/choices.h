#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/python.h"
#include "solutions/wording.h"

/// A small model copies far better than it reasons. So it adapts a program to new numbers by
/// saying, for each parameter, which of the listed changes applies: "price was 3 and becomes 7".
namespace kvgraft::knowledge {

/// One place in a wording, with its number in the deposit and in the new question.
struct Change {
  Numeral old;
  Numeral now;

  bool changed() const { return old.text != now.text; }
  /// A question may give one quantity twice, so where it stands makes no difference.
  bool operator==(const Change& other) const {
    return old.text == other.old.text && now.text == other.now.text;
  }
  /// The new value of a parameter if it stands for this number; nothing if it cannot.
  std::optional<std::string> value_for(const Parameter& parameter) const;
};

/// What a model chooses among while the rest of a program stays.
struct Choices {
  std::vector<Parameter> parameters;
  std::vector<Change> changes;  ///< What they may stand for.
};

std::string list_of_changes(const Choices& choices);

/// GBNF for one line a parameter. With `narrow`, a parameter is held to the numbers that it
/// equalled.
std::string grammar_of(const Choices& choices, bool narrow);

/// `program` with the values that a reply under that grammar chose.
std::string filled(std::string_view program, const Choices& choices, std::string_view reply);

}  // namespace kvgraft::knowledge
