#include "deposits/wording.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/text.h"
#include "library/entry.h"
#include "library/words.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

/// Whether a line break parts two numbers, as the rows of a matrix.
bool has_rows_of_numbers(std::string_view text) {
  bool after_number = false;
  for (std::string_view line : split_lines(text)) {
    line = trim(line);
    if (line.empty()) continue;
    if (after_number && (is_digit(line.front()) || line.front() == '-')) return true;
    after_number = is_digit(line.back());
  }
  return false;
}

/// Whether spacing and case may be what the question is about: code, quotations, or spelling.
bool is_verbatim(std::string_view text) {
  for (const std::string_view mark : {"\"", "`", " '", "('", "['", "“", "‘"}) {
    if (text.find(mark) != std::string_view::npos) return true;
  }
  return text.find("\n ") != text.npos || text.find('\t') != text.npos ||
         has_rows_of_numbers(text) ||
         mentions_any(text,
                      "ascii base64 bytes capital capitals character characters checksum cipher "
                      "crc32 decode decrypt encode encrypt hash letter letters lines lowercase md5 "
                      "password reverse rot13 sha sha1 sha256 spaces string unicode uppercase");
}

/// Short and mixed-case words and likely units keep their case, for "mW" is not "MW", nor "MBps"
/// "Mbps", nor "5 Mohm" "5 mohm".
std::string fold_word(std::string_view word, bool after_number) {
  std::string folded = fold_case(word);
  const bool mixed =
      std::ranges::any_of(word.substr(1), is_upper) && std::ranges::any_of(word, is_lower);
  const bool plain =
      is_one_of(folded, "am an as at be by do go he if in is it me my of on or so to up we");
  const bool has_prefix = after_number && word.size() > 1 && is_upper(word[0]) && is_lower(word[1]);
  const bool is_symbol = word.size() <= (after_number ? 3 : 2) || is_digit(word[0]) || has_prefix;
  return plain || (!mixed && !is_symbol) ? folded : std::string(word);
}

bool is_in_one_case(std::string_view text) {
  const auto is_shouted = [](std::string_view word) {
    return std::ranges::all_of(word, [](char byte) { return is_upper(byte) || is_digit(byte); });
  };
  return fold_case(text) == text || std::ranges::all_of(split_words(text), is_shouted);
}

std::string uncapitalised(std::string_view text) {
  size_t first = 0;
  if (!text.empty()) next_character(text, first);
  return fold_case(text.substr(0, first)).append(text.substr(first));
}

/// A question as it was typed, but for its first letter and its question mark.
std::string spelling_of(std::string_view question) {
  std::string text = uncapitalised(normalize_unicode(trim(question)));
  unify_line_ends(text);
  while (text.ends_with('?') || text.ends_with(' ')) text.pop_back();
  return text;
}

/// The words of `text`, without the capitals that open sentences.
std::vector<std::string> cased_words(std::string_view typed) {
  const std::string text = collapse_spaces(typed);
  std::vector<std::string> words;
  for (const std::string_view word : split_words(text)) {
    const std::string_view before = trim(std::string_view(text.data(), word.data()));
    const bool opens_sentence =
        !before.empty() && is_one_of(before.substr(before.size() - 1), ". ? !");
    words.push_back(opens_sentence ? uncapitalised(word) : std::string(word));
  }
  return words;
}

/// Whether a program may hold words of `question` in a string, and so depend on their spelling.
bool quotes_from(std::string_view program, std::string_view question) {
  std::string code;
  for (const std::string_view line : split_lines(program)) {
    const size_t first = line.find_first_of("#'\"");
    code.append(line.substr(0, first != line.npos && line[first] == '#' ? first : line.npos)) +=
        ' ';
  }
  const size_t open = code.find_first_of("'\"");
  if (open == code.npos) return false;
  const std::string quoted = fold_case(code.substr(open, code.find_last_of("'\"") - open));
  const std::string folded = fold_case(question);
  const std::vector<std::string_view> words = split_words(folded);
  const std::set<std::string_view> asked(words.begin(), words.end());
  return std::ranges::any_of(split_words(quoted), [&](std::string_view word) {
    return !is_digit(word[0]) && asked.contains(word);
  });
}

}  // namespace

std::string canonical_question(std::string_view question) {
  std::string text = normalize_unicode(trim(question));
  std::erase(text, '\r');
  if (is_verbatim(text)) return text;
  text = collapse_spaces(text);
  for (size_t at = 0; (at = text.find("’", at)) != std::string::npos;) text.replace(at, 3, "'");
  while (text.ends_with('?') || text.ends_with(' ')) text.pop_back();

  std::string canonical;
  size_t done = 0;
  bool after_number = false;
  for (const std::string_view word : split_words(text)) {
    const size_t begin = word.data() - text.data();
    canonical.append(text, done, begin - done);
    const bool opens_sentence = begin == 0 || canonical.ends_with(". ");
    const bool is_contraction = canonical.ends_with('\'');
    canonical += (opens_sentence && (word == "A" || word == "I")) || is_contraction
                     ? fold_case(word)
                     : fold_word(word, after_number);
    done = begin + word.size();
    after_number = is_digit(word.back()) || spelled_value(fold_case(word));
  }
  return canonical.append(text, done);
}

bool differs_in_style_alone(std::string_view asked, std::string_view known,
                            std::string_view program) {
  if (canonical_question(asked) != canonical_question(known)) return false;
  const std::string ours = spelling_of(asked);
  const std::string theirs = spelling_of(known);
  if (quotes_from(program, known)) return ours == theirs;
  const std::vector<std::string> words = cased_words(theirs);
  const auto is_a_code = [](std::string_view word) {
    return std::ranges::any_of(word.substr(1), is_upper);
  };
  const bool has_codes = !is_in_one_case(known) && std::ranges::any_of(words, is_a_code);
  return (is_in_one_case(asked) && !has_codes) || cased_words(ours) == words;
}

std::string deposit_key(std::string_view question) {
  std::string text(trim(question));
  unify_line_ends(text);
  return entry_key(EntryKind::Solution, text);
}

std::string question_hash(std::string_view question) {
  return to_hex(sha256(bytes_of(canonical_question(question))));
}

}  // namespace kvgraft::knowledge
