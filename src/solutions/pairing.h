#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "solutions/choices.h"
#include "solutions/dataset.h"
#include "solutions/solution.h"
#include "solutions/terms.h"

/// Which value of a new question takes the place of which in a deposit's.
namespace kvgraft::knowledge {

struct Replacement {
  Value old;
  Value now;

  bool changed() const { return old.text != now.text; }
  /// The new value in the spelling that `constant` has of the old one; nothing if it is not that.
  std::optional<std::string> value_for(std::string_view constant) const;
};

struct Pairing {
  std::string known;  ///< The deposit's wording, which each `old` points into.
  std::string asked;
  std::vector<Change> numbers;      ///< One for each number of `known`, in order.
  std::vector<Replacement> values;  ///< One for each text parameter of the deposit.

  bool changes_anything() const;
  /// Whether a number is spelled otherwise where the zeros around it may be what is asked about.
  bool changes_telling_zeros() const;
};

/// The values of `asked` for the text parameters that `known` holds at `old`. Nothing if it lacks
/// one. `data` is null if the deposit has no file to look in.
std::optional<std::vector<Value>> find_arguments(const Solution& solution, std::string_view known,
                                                 std::span<const Value> old, std::string_view asked,
                                                 Dataset* data);

/// First number to first, and so on. Nothing if their counts differ.
std::optional<Pairing> pair_in_order(const Question& known, const Question& asked);

/// Pairs numbers by their units and the words around them. Returns the best pairing and those that
/// are nearly as good; none if `asked` lacks a number that `code` uses, or has one too many.
std::vector<Pairing> pair_by_context(const Question& known, const Question& asked,
                                     std::string_view code, const Meanings& meanings);

}  // namespace kvgraft::knowledge
