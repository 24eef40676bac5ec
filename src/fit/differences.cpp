#include "fit/differences.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/text.h"
#include "library/terms.h"
#include "values/folded.h"

namespace kvgraft::knowledge {
namespace {

/// Whether two words differ at most in an ending, as "run" and "runs" do.
bool are_alike(std::string_view one, std::string_view other) {
  constexpr size_t kEndingBytes = 3;
  if (one.size() > other.size()) std::swap(one, other);
  return one == other || (one.size() >= kEndingBytes && other.size() <= one.size() + kEndingBytes &&
                          other.starts_with(one) && std::ranges::none_of(other, is_digit));
}

/// The words of a line as they are written, with the marks around them and the space after. In a
/// script without spaces, each character is one.
struct Phrases {
  explicit Phrases(std::string_view line) {
    const Folded folded(line);
    for (size_t begin = 0, end = 0; end < line.size();) {
      const bool is_a_letter = is_word_character(next_character(line, end));
      size_t next = end;
      if (end < line.size() && line[end - 1] != ' ' &&
          !(is_a_letter && folded.is_boundary(end) &&
            is_word_character(next_character(line, next))))
        continue;
      written.push_back(Span{std::exchange(begin, end), end}.in(line));
      plain.push_back(fmt::to_string(fmt::join(search_words(written.back()), " ")));
    }
    plain.emplace_back();
  }
  /// Whether `other` has this word between the same neighbours.
  bool is_in(const Phrases& other, size_t word) const {
    return !std::ranges::search(other.plain, std::span(plain).subspan(word, 3), are_alike).empty();
  }

  std::vector<std::string_view> written;
  std::vector<std::string> plain{1};  ///< Also a blank at each end.
};

}  // namespace

std::string without_sentences_of(std::string_view other, std::string_view text) {
  std::vector<std::string> sentences = sentences_of(text);
  const std::vector<std::string> theirs = sentences_of(other);
  if (sentences.empty() || std::ranges::is_permutation(sentences, theirs))
    return collapse_spaces(text);
  const std::string last = sentences.back();
  sentences.pop_back();
  std::erase_if(sentences,
                [&](const std::string& one) { return std::ranges::count(theirs, one) > 0; });
  sentences.push_back(last);
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::string without_phrases_of(std::string_view other, std::string_view text) {
  const Phrases ours(text);
  const Phrases theirs(other);
  if (std::ranges::equal(ours.plain, theirs.plain, are_alike)) return std::string(text);
  std::string kept;
  for (size_t word = 0; word < ours.written.size();) {
    size_t end = word;
    while (end < ours.written.size() && ours.is_in(theirs, end)) ++end;
    kept += end - word > 1 ? "… " : ours.written[word];
    word = std::max(end, word + 1);
  }
  return std::string(trim(kept));
}

}  // namespace kvgraft::knowledge
