#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::chat {

/// Collects the rules of a grammar in GBNF. Besides those added, expressions may use JSON's `ws`,
/// `character`, `integer`, `fraction` and `number`, and `word` for a name or an id.
class Gbnf {
 public:
  /// Returns the name of a rule with this body. Throws InvalidInput past a limit on their size.
  std::string add(std::string body);

  /// The same for any of some choices. With no group around them, they are compiled sooner.
  std::string add_choices(const std::vector<std::string>& choices);

  /// For a rule that is used before its body is known. Returns its name.
  std::string declare();
  void define(const std::string& name, std::string_view body);

  /// Text that runs up to the first of some markers, and then goes on as that marker's expression.
  struct Search {
    std::map<std::string, std::string> markers;
    std::map<std::string, std::string> first_markers;  ///< These count only at the text's start.
    std::vector<std::string>
        passed;            ///< Control strings that the text may hold, which `.` would not.
    bool may_end = false;  ///< Whether the text may end with no marker.
  };
  std::string text_until(const Search& search);

  /// The grammar of the expression `root`.
  std::string finish(std::string_view root) const;

 private:
  std::string rules_;
  size_t declared_ = 0;
  std::map<std::string, std::string> names_;  ///< By body.
};

/// An expression for exactly `text`.
std::string literal(std::string_view text);

/// A character as it is written within a class.
std::string class_member(char32_t character);

/// With no choices, an expression that matches nothing.
std::string any_of(const std::vector<std::string>& choices);

/// From `least` to `most` of something.
struct Count {
  size_t least = 0;
  std::optional<size_t> most;

  /// `item` so many times, with `separator` between them.
  std::string of(std::string_view item, std::string_view separator = "") const;
};

}  // namespace kvgraft::chat
