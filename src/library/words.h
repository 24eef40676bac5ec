#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace kvgraft::knowledge {

/// The runs of letters and digits in `text`, as views into it.
inline std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t end = at;
    if (is_word_character(next_character(text, at))) continue;
    if (end > begin) words.push_back(text.substr(begin, end - begin));
    begin = at;
  }
  if (begin < text.size()) words.push_back(text.substr(begin));
  return words;
}

inline bool has_words(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    if (is_word_character(next_character(text, at))) return true;
  }
  return false;
}

/// Whether `word` is in a list of words separated by spaces.
inline bool is_one_of(std::string_view word, std::string_view list) {
  if (word.empty()) return false;
  for (size_t at = list.find(word); at != std::string_view::npos; at = list.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

/// Whether `text` has one of `words`, which are in lower case and separated by spaces.
inline bool mentions_any(std::string_view text, std::string_view words) {
  return std::ranges::any_of(split_words(fold_case(text)),
                             [&](std::string_view word) { return is_one_of(word, words); });
}

}  // namespace kvgraft::knowledge
