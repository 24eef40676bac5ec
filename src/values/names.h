#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "values/folded.h"
#include "values/mention.h"

namespace kvgraft::knowledge {

/// Finds where a text names the values of a list or a column. Each is found under any letter case
/// and accents, and a country under its name in any language.
class NameFinder {
 public:
  explicit NameFinder(const Folded& text);

  void offer(std::string_view value);

  /// A list has each value beside its folded form, so that millions can be passed over quickly.
  static void append_to_list(std::string& list, std::string_view value);
  /// Returns what is left of `list` after its last whole entry.
  std::string_view offer_list(std::string_view list);

  /// Their values are spelled as they were offered. If the text has none of them, those that it
  /// has with one slip of typing are Possible.
  std::vector<Mention> names() &&;

 private:
  void add(Span span, std::string_view value);
  void look_for_slips(std::string_view value, std::string_view folded);

  const Folded& text_;
  std::vector<size_t> word_starts_;
  std::vector<std::pair<Span, std::string>> countries_;  // That the text names, with their codes.
  std::vector<Mention> names_;
  std::vector<Mention> slips_;
};

}  // namespace kvgraft::knowledge
