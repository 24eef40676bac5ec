#include "library/terms.h"

#include <unicode/brkiter.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kGramLetters = 4;
/// A longer word is data, and its start tells it from others.
constexpr size_t kMaxWordBytes = 64;
/// Chinese, Japanese and Korean begin here.
constexpr char32_t kFirstSyllable = 0x2E80;

bool is_ascii(std::string_view text) {
  return std::ranges::none_of(text, [](char byte) { return (byte & 0x80) != 0; });
}

void require_icu(UErrorCode status) {
  if (U_FAILURE(status)) fail(ErrorKind::Unavailable, "ICU failed: {}", u_errorName(status));
}

std::string normalized(std::string_view text, const icu::Normalizer2* (*form)(UErrorCode&)) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = form(status);
  require_icu(status);
  std::string result;
  icu::StringByteSink sink(&result);
  normalizer->normalizeUTF8(0, text, sink, nullptr, status);
  require_icu(status);
  return result;
}

/// Marks that belong to one script, such as the vowels of Thai and Hindi, are no accents.
std::string without_accents(std::string_view word) {
  const std::string apart = normalized(word, icu::Normalizer2::getNFDInstance);
  std::string bare;
  for (size_t at = 0; at < apart.size();) {
    const char32_t character = next_character(apart, at);
    UErrorCode status = U_ZERO_ERROR;
    if (uscript_getScript(static_cast<UChar32>(character), &status) != USCRIPT_INHERITED) {
      append_character(bare, character);
    }
  }
  return normalize_unicode(bare);
}

/// `text` cut at the boundaries that `Make`'s iterator finds. Each thread makes that only once.
template <icu::BreakIterator* (*Make)(const icu::Locale&, UErrorCode&)>
std::vector<std::string_view> segments_of(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  thread_local const std::unique_ptr<icu::BreakIterator> breaks(
      Make(icu::Locale::getRoot(), status));
  const icu::LocalUTextPointer view(
      utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  require_icu(breaks ? status : U_MISSING_RESOURCE_ERROR);
  breaks->setText(view.getAlias(), status);
  std::vector<std::string_view> segments;
  for (int32_t begin = 0, end = 0; (end = breaks->next()) != icu::BreakIterator::DONE;
       begin = end) {
    segments.push_back(text.substr(begin, end - begin));
  }
  return segments;
}

/// Adds each run of `length` characters, or all of a shorter `word`.
void append_grams(std::string_view word, size_t length, std::vector<std::string>& terms) {
  size_t end = 0;
  for (size_t i = 0; i < length && end < word.size(); ++i) next_character(word, end);
  for (size_t begin = 0; end > 0; next_character(word, begin), next_character(word, end)) {
    terms.emplace_back(word.substr(begin, end - begin));
    if (end == word.size()) return;
  }
}

}  // namespace

std::vector<std::string> search_words(std::string_view text) {
  const std::string folded = normalized(text, icu::Normalizer2::getNFKCCasefoldInstance);
  std::vector<std::string> words;
  // ICU alone would keep "mod_ssl.so" and "l'eau" whole, and people search for their parts.
  for (const std::string_view letters : split_words(folded)) {
    if (is_ascii(letters)) {
      words.emplace_back(letters.substr(0, kMaxWordBytes));
      continue;
    }
    for (const std::string_view word :
         segments_of<icu::BreakIterator::createWordInstance>(letters)) {
      words.emplace_back(truncate_utf8(word, kMaxWordBytes));
    }
  }
  return words;
}

std::vector<std::string> sentences_of(std::string_view text) {
  std::vector<std::string> sentences;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find("\n\n", begin), text.size());
    // ICU would end a sentence wherever a line was wrapped.
    const std::string block = collapse_spaces(text.substr(begin, end - begin));
    for (const std::string_view sentence :
         segments_of<icu::BreakIterator::createSentenceInstance>(block)) {
      sentences.emplace_back(trim(sentence));
    }
  }
  return sentences;
}

std::vector<std::string_view> sentences_as_written(std::string_view text) {
  constexpr size_t kShortLineBytes = 50;
  constexpr size_t kAbbreviationBytes = 4;
  std::string unwrapped(text);
  const std::vector<std::string_view> lines = split_lines(text);
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::string_view next = trim(lines[i]);
    size_t second = 0;
    const auto first = static_cast<UChar32>(next.empty() ? 0 : next_character(next, second));
    const bool is_wrapped =
        lines[i - 1].size() > kShortLineBytes ? u_isalnum(first) : u_islower(first);
    if (is_wrapped && has_words(lines[i - 1]) && !lines[i - 1].starts_with('#'))
      unwrapped[lines[i].data() - text.data() - 1] = ' ';
  }

  std::vector<std::string_view> sentences;
  size_t begin = 0;
  for (const std::string_view segment :
       segments_of<icu::BreakIterator::createSentenceInstance>(unwrapped)) {
    const size_t end = segment.data() + segment.size() - unwrapped.data();
    const std::string_view word = trim(segment).substr(trim(segment).rfind(' ') + 1);
    const bool is_abbreviated = segment.ends_with(". ") && word.size() <= kAbbreviationBytes &&
                                (fold_case(word) != word || is_digit(word[0]));
    if (is_abbreviated && end < text.size()) continue;
    const std::string_view sentence = trim(text.substr(begin, end - begin));
    if (has_words(sentence)) sentences.push_back(sentence);
    begin = end;
  }
  return sentences;
}

std::vector<std::string> terms_of(const std::string& word) {
  if (std::ranges::any_of(word, is_digit)) return {word};
  std::vector<std::string> terms;
  if (size_t second = 0; next_character(word, second) >= kFirstSyllable) {
    append_grams(word, 1, terms);
    if (second < word.size()) append_grams(word, 2, terms);
    return terms;
  }
  const std::string bare = is_ascii(word) ? word : without_accents(word);
  append_grams('_' + bare, kGramLetters, terms);
  // In Vietnamese, accents are all that tells many words apart.
  if (bare != word) terms.push_back('_' + word);
  return terms;
}

}  // namespace kvgraft::knowledge
