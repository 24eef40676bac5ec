#include "chat/pattern.h"

#include <algorithm>
#include <optional>

#include "base/text.h"

namespace kvgraft::chat {
namespace {

constexpr size_t kLongestMarker = 64;
constexpr size_t kLongestHole = 256;

bool is_in_word(char c) {
  return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

size_t word_length(std::string_view text) {
  return std::ranges::find_if_not(text, is_in_word) - text.begin();
}

size_t atom_length(std::string_view text) {
  const std::string_view start = text.substr(0, kLongestMarker);
  size_t end = 0;
  if (text[0] == '<') {
    end = start.find_first_of("<>\n\x01\x02\x03", 1);
    if (end != start.npos && start[end] == '>') return end + 1;
    // A tag with attributes, such as `<parameter name="`.
    return std::min(start.find_first_of("<> =\n\x01\x02\x03", 1), start.size());
  }
  if (text[0] == '[') {
    end = start.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/ ", 1);
    return end != start.npos && start[end] == ']' ? end + 1 : 1;
  }
  if (is_blank(text.substr(0, 1))) return std::min(text.find_first_not_of(kSpace), text.size());
  if (is_in_word(text[0])) return word_length(text);
  next_character(text, end);
  return end;
}

/// The atom after `affix`, if the atoms from `atom` on begin with it.
template <class Iterator, class Range>
std::optional<Iterator> after_affix(Iterator atom, Iterator end, const Range& affix) {
  for (const std::string& wanted : affix) {
    if (is_blank(wanted)) continue;
    atom = std::find_if_not(atom, end, is_blank);
    if (atom == end || *atom != wanted) return std::nullopt;
    ++atom;
  }
  return atom;
}

}  // namespace

Pattern to_pattern(std::string_view text) {
  Pattern pattern;
  for (; !text.empty(); text.remove_prefix(pattern.back().size())) {
    pattern.emplace_back(text.substr(0, atom_length(text)));
  }
  return pattern;
}

std::string to_text(Atoms atoms) {
  std::string text;
  for (const std::string& atom : atoms) text += atom;
  return text;
}

Pattern joined(Atoms first, Atoms second) {
  Pattern pattern(first.begin(), first.end());
  pattern.insert(pattern.end(), second.begin(), second.end());
  return pattern;
}

bool is_marker(std::string_view atom) {
  return atom.size() > 2 && (atom[0] == '<' || atom[0] == '[');
}

bool is_hole(std::string_view atom) {
  return atom == kNameHole || atom == kKeyHole || atom == kWordHole;
}

bool is_blank(std::string_view atom) { return atom.find_first_not_of(kSpace) == atom.npos; }

Atoms trimmed(Atoms atoms) {
  while (!atoms.empty() && is_blank(atoms.front())) atoms = atoms.subspan(1);
  while (!atoms.empty() && is_blank(atoms.back())) atoms = atoms.first(atoms.size() - 1);
  return atoms;
}

size_t common_prefix(Atoms a, Atoms b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

size_t through_marker(Atoms atoms) {
  const auto marker = std::ranges::find_if(atoms, is_marker);
  return marker == atoms.end() ? 0 : marker - atoms.begin() + 1;
}

bool remove_prefix(Pattern& pattern, Atoms prefix) {
  auto rest = after_affix(pattern.begin(), pattern.end(), prefix);
  if (!rest) return false;
  if (!prefix.empty() && *rest != pattern.end() && is_blank(**rest) && **rest == prefix.back())
    ++*rest;
  pattern.erase(pattern.begin(), *rest);
  return true;
}

bool remove_suffix(Pattern& pattern, Atoms suffix) {
  std::ranges::reverse(pattern);
  const bool had_it = remove_prefix(pattern, Pattern(suffix.rbegin(), suffix.rend()));
  std::ranges::reverse(pattern);
  return had_it;
}

bool Scanner::ends_at(size_t position) {
  const bool ends = position >= text_.size();
  is_starved_ = is_starved_ || (ends && !is_whole_);
  return ends;
}

void Scanner::skip_space() {
  while (!ends_at(offset) && is_blank(text_.substr(offset, 1))) ++offset;
}

bool Scanner::take(std::string_view literal) {
  const size_t start = offset;
  skip_space();
  for (const char wanted : literal) {
    if (ends_at(offset) || text_[offset] != wanted) {
      offset = start;
      return false;
    }
    ++offset;
  }
  return true;
}

bool Scanner::take(Atoms atoms) {
  const size_t start = offset;
  for (size_t i = 0; i < atoms.size(); ++i) {
    if (is_blank(atoms[i])) continue;
    if (is_hole(atoms[i]) ? take_hole(atoms[i], atoms.subspan(i + 1)) : take(atoms[i])) continue;
    offset = start;
    return false;
  }
  return true;
}

bool Scanner::take_some(Atoms atoms) {
  const size_t start = offset;
  for (; !atoms.empty() && take(atoms.first(1)); atoms = atoms.subspan(1)) {
  }
  return offset > start;
}

// A hole ends at punctuation that no name has, or at what the pattern wants next.
bool Scanner::take_hole(std::string_view hole, Atoms after) {
  std::string ends = hole == kKeyHole ? "\n<>{}()\"" : " \t\r\n<>{}()[]\",";
  after = trimmed(after);
  if (!after.empty() && !is_hole(after[0])) ends += after[0][0];
  skip_space();
  const size_t start = offset;
  while (offset - start < kLongestHole && !ends_at(offset) &&
         ends.find(text_[offset]) == ends.npos) {
    ++offset;
  }
  const std::string_view found = trim(text_.substr(start, offset - start));
  if (hole == kNameHole) name = found;
  if (hole == kKeyHole) key = found;
  return !found.empty() && !found.starts_with('/');  // That would be a closing tag.
}

size_t Scanner::find(std::string_view literal, size_t from) {
  const size_t found = text_.find(literal, from);
  ends_at(found);
  return found;
}

}  // namespace kvgraft::chat
