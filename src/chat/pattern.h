#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The fixed text that a model writes around its reasoning, its calls and their arguments.
namespace kvgraft::chat {

/// Such text, cut into atoms: a marker like "<think>" or "[ARGS]", the start of a tag, a word, a
/// run of white space, a hole, or any other character. White space never decides a match.
using Pattern = std::vector<std::string>;
using Atoms = std::span<const std::string>;

/// Holes, for what differs from call to call.
inline constexpr std::string_view kNameHole = "\x01";
inline constexpr std::string_view kKeyHole = "\x02";
inline constexpr std::string_view kWordHole = "\x03";  ///< An id or a count, which we do not keep.

inline constexpr std::string_view kSpace = " \t\r\n";

Pattern to_pattern(std::string_view text);
std::string to_text(Atoms atoms);
Pattern joined(Atoms first, Atoms second);

bool is_marker(std::string_view atom);
bool is_hole(std::string_view atom);
bool is_blank(std::string_view atom);

Atoms trimmed(Atoms atoms);
size_t common_prefix(Atoms a, Atoms b);

/// The number of atoms up to and with the first marker, or 0 if there is none.
size_t through_marker(Atoms atoms);

/// Each removes the affix if the pattern has it, and says whether it did.
bool remove_prefix(Pattern& pattern, Atoms prefix);
bool remove_suffix(Pattern& pattern, Atoms suffix);

/// Reads the start of a reply that may still be growing. A failed read moves nothing.
class Scanner {
 public:
  Scanner(std::string_view text, bool is_whole) : text_(text), is_whole_(is_whole) {}

  /// Whether some read ran into the end of the text, so that more of it could change the outcome.
  bool is_starved() const { return is_starved_; }

  /// Whether `position` is the end of the text.
  bool ends_at(size_t position);

  /// These skip white space before each atom.
  bool take(std::string_view literal);
  bool take(Atoms atoms);
  /// Takes as many of the first atoms as match, and says whether any did.
  bool take_some(Atoms atoms);

  /// Where `literal` next stands from `from` on, or npos.
  size_t find(std::string_view literal, size_t from);
  void skip_space();

  std::string_view text() const { return text_; }

  size_t offset = 0;
  std::string_view name;  ///< What last stood in these holes.
  std::string_view key;

 private:
  bool take_hole(std::string_view hole, Atoms after);

  std::string_view text_;
  bool is_whole_;
  bool is_starved_ = false;
};

}  // namespace kvgraft::chat
