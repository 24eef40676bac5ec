#include "base/phrases.h"

#include <cctype>

#include "base/text.h"

namespace kvgraft {
namespace {

/// Only ASCII counts, since many other scripts put no spaces between their words.
bool is_inside_word(std::string_view text, size_t at) {
  const auto is_letter = [&](size_t i) { return std::isalnum(text[i] & 0xFF) != 0; };
  return at > 0 && at < text.size() && is_letter(at - 1) && is_letter(at);
}

}  // namespace

void Phrases::add(std::string_view text) {
  if (!trim(text).empty()) known_.emplace(trim(text).substr(0, kLongest));
  for (const std::string_view line : split_lines(text)) {
    if (trim(line).size() >= kLongest) known_.emplace(trim(line).substr(0, kLongest));
  }
}

std::optional<size_t> Phrases::find_in(std::string_view text, size_t from) const {
  for (size_t start = from; start < text.size(); ++start) {
    const std::string_view window = text.substr(start, kLongest);
    if (window.size() == kLongest && known_.contains(window)) return start;
    if (is_inside_word(text, start)) continue;
    for (size_t size = 1; size <= window.size(); ++size) {
      if (!is_inside_word(text, start + size) && known_.contains(window.substr(0, size)))
        return start;
    }
  }
  return std::nullopt;
}

}  // namespace kvgraft
