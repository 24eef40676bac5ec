#include "solutions/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::array<std::string_view, 20> kOnes = {
    "zero",     "one",     "two",     "three",     "four",     "five",    "six",
    "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
    "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
constexpr std::array<std::string_view, 8> kTens = {"twenty", "thirty",  "forty",  "fifty",
                                                   "sixty",  "seventy", "eighty", "ninety"};

/// Stands for a number. No text holds this byte, so no question can spell it.
constexpr std::string_view kNumberMark = "\xFF";

/// Unlike `strtod`, this reads a decimal point whatever the host program's locale.
double value_of(std::string_view digits) {
  double value = HUGE_VAL;  // It stays if the number is out of range.
  std::from_chars(digits.begin(), digits.end(), value);
  return value;
}

std::optional<int> spelled_value(std::string_view word) {
  if (const auto* found = std::ranges::find(kOnes, word); found != kOnes.end()) {
    return found - kOnes.begin();
  }
  if (const auto* found = std::ranges::find(kTens, word); found != kTens.end()) {
    return 20 + 10 * (found - kTens.begin());
  }
  return std::nullopt;
}

std::optional<int> implied_value(std::string_view word) {
  if (is_one_of(word, "twice double doubled doubles half halved halves")) return 2;
  if (is_one_of(word, "thrice triple tripled triples")) return 3;
  if (is_one_of(word, "dozen dozens")) return 12;
  return std::nullopt;
}

size_t skip_digits(std::string_view text, size_t at) {
  while (at < text.size() && is_digit(text[at])) ++at;
  return at;
}

bool digit_follows(std::string_view text, size_t at, char separator) {
  return at + 1 < text.size() && text[at] == separator && is_digit(text[at + 1]);
}

/// The end of the whole part that starts at `begin`. Commas belong to it only if every group has
/// three digits, so "1,250" is one number and "1,250,3" is a list.
size_t end_of_whole_part(std::string_view text, size_t begin) {
  const size_t first = skip_digits(text, begin);
  const bool in_list = begin >= 2 && text[begin - 1] == ',' && is_digit(text[begin - 2]);
  if (first - begin > 3 || first == begin || text[begin] == '0' || in_list) return first;
  size_t end = first;
  for (; digit_follows(text, end, ','); end += 4) {
    if (skip_digits(text, end + 1) != end + 4) return first;
  }
  return end;
}

/// "[100,200]" and "(2,500)" may hold one number or two, so they count as wording.
bool may_be_a_list(std::string_view text, size_t begin, size_t end) {
  if (begin == 0 || text.substr(begin, end - begin).find(',') == text.npos) return false;
  const char before = text[begin - 1];
  return before == '[' || before == '{' || (before == '(' && text.substr(end).starts_with(')'));
}

std::string plain_digits(std::string_view written) {
  std::string text(written);
  std::erase(text, ',');
  if (text.find('.') != std::string::npos) {
    text.erase(text.find_last_not_of('0') + 1);
    if (text.ends_with('.')) text.pop_back();
  }
  text.erase(0, text.find_first_not_of('0'));
  return text.empty() || text.starts_with('.') ? "0" + text : text;
}

/// Reads the words of a text, and takes the numbers among them.
class NumeralScanner {
 public:
  explicit NumeralScanner(std::string_view text) : text_(text) {}

  std::vector<Numeral> scan() && {
    for (const std::string_view word : split_words(text_)) {
      const size_t begin = word.data() - text_.data();
      if (begin < done_) continue;
      is_digit(word.front()) ? take_digits(begin) : take_word(begin, fold_case(word), word.size());
    }
    return std::move(numerals_);
  }

 private:
  void take_digits(size_t begin) {
    const bool bare_point =
        begin > 0 && text_[begin - 1] == '.' &&
        (begin == 1 || std::string_view(" \n$(-").find(text_[begin - 2]) != std::string_view::npos);
    size_t end = end_of_whole_part(text_, begin -= bare_point);
    int points = 0;
    for (; digit_follows(text_, end, '.'); ++points) end = skip_digits(text_, end + 1);
    done_ = end;
    if (points > 1) return;  // A date or a version.
    if (may_be_a_list(text_, begin, end)) return;
    add(begin, end, Numeral::Form::Digits, plain_digits(text_.substr(begin, end - begin)));
  }

  void take_word(size_t begin, std::string_view word, size_t size) {
    size_t end = begin + size;
    if (const auto implied = implied_value(word)) {
      add(begin, end, Numeral::Form::Implied, std::to_string(*implied));
    } else if (auto value = spelled_value(word)) {
      const std::string_view next = word_after(end);
      const auto ones = spelled_value(fold_case(next));
      if (*value >= 20 && ones > 0 && ones < 10 && text_[end] == '-') {
        *value += *ones;
        end += 1 + next.size();
      }
      add(begin, done_ = end, Numeral::Form::Spelled, std::to_string(*value));
    }
  }

  /// The word that starts at `end`, or one character after it.
  std::string_view word_after(size_t end) const {
    const std::string_view rest = truncate_utf8(text_.substr(end), 16);
    const auto words = split_words(rest);
    return !words.empty() && words.front().data() <= rest.data() + 1 ? words.front() : "";
  }

  void add(size_t begin, size_t end, Numeral::Form form, const std::string& text) {
    const std::string_view before = text_.substr(0, begin);
    const std::string_view after = trim(text_.substr(end, 4));
    numerals_.push_back(
        {.begin = begin,
         .end = end,
         .form = form,
         .text = text,
         .value = value_of(text),
         .hundredths = after.starts_with('%') || after.starts_with("¢") ||
                       is_one_of(fold_case(word_after(end)), "percent cent cents"),
         .is_price = before.ends_with('$') || before.ends_with("€") || before.ends_with("£"),
         .negative = before == "-" || before.ends_with(" -") || before.ends_with("(-") ||
                     before.ends_with("−")});
  }

  std::string_view text_;
  size_t done_ = 0;
  std::vector<Numeral> numerals_;
};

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
  return has_layout(text) ||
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

/// A question as it was typed, but for its numbers, its first letter and its question mark.
std::string spelling_of(std::string_view question) {
  std::string text = uncapitalised(normalize_unicode(trim(question)));
  unify_line_ends(text);
  while (text.ends_with('?') || text.ends_with(' ')) text.pop_back();
  return mask_numerals(text, kNumberMark);
}

/// The words of `text`, without the capitals that open sentences.
std::vector<std::string> cased_words(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split_words(text)) {
    const size_t before = text.substr(0, word.data() - text.data()).find_last_not_of(" \n");
    const bool opens_sentence = before != text.npos && is_one_of(text.substr(before, 1), ". ? !");
    words.push_back(opens_sentence ? uncapitalised(word) : std::string(word));
  }
  return words;
}

}  // namespace

bool mentions_any(std::string_view text, std::string_view words) {
  return std::ranges::any_of(split_words(fold_case(text)),
                             [&](std::string_view word) { return is_one_of(word, words); });
}

bool has_layout(std::string_view text) {
  return text.find("\n ") != text.npos || text.find('\t') != text.npos || has_rows_of_numbers(text);
}

double Numeral::scaled_value() const { return value_of(text + "e-2"); }

std::string Numeral::scaled_text() const { return fmt::format("{}", scaled_value()); }

std::vector<Numeral> find_numerals(std::string_view text) { return NumeralScanner(text).scan(); }

std::vector<Numeral> find_digits(std::string_view text) {
  std::vector<Numeral> numerals = find_numerals(text);
  std::erase_if(numerals, [](const Numeral& n) { return n.form != Numeral::Form::Digits; });
  return numerals;
}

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

std::string shape_of(std::string_view question) {
  return mask_numerals(canonical_question(question), kNumberMark);
}

bool differs_in_style_alone(std::string_view asked, std::string_view known, bool text_is_data) {
  const std::string ours = spelling_of(asked);
  const std::string theirs = spelling_of(known);
  if (text_is_data) return ours == theirs;
  const std::vector<std::string> words = cased_words(theirs);
  const auto is_a_code = [](std::string_view word) {
    return std::ranges::any_of(word.substr(1), is_upper);
  };
  const bool has_codes = !is_in_one_case(known) && std::ranges::any_of(words, is_a_code);
  return (is_in_one_case(asked) && !has_codes) || cased_words(ours) == words;
}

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

std::string mask_numerals(std::string_view text, std::string_view mark) {
  std::string masked;
  size_t done = 0;
  for (const Numeral& numeral : find_numerals(text)) {
    if (numeral.form == Numeral::Form::Implied) continue;
    masked.append(text, done, numeral.begin - done).append(mark);
    done = numeral.end;
  }
  return masked.append(text, done);
}

bool zeros_may_matter(std::string_view question) {
  const auto is_padded = [&](const Numeral& numeral) {
    const std::string_view written = question.substr(numeral.begin, numeral.end - numeral.begin);
    return std::ranges::count(written, '0') > std::ranges::count(numeral.text, '0');
  };
  return std::ranges::any_of(find_digits(question), is_padded) &&
         mentions_any(question, "binary code decimal decimals digit digits figures version zeros");
}

bool asks_for_a_number(std::string_view question) {
  const std::string text = fold_case(question);
  const std::vector<Numeral> given = find_digits(text);
  if (given.empty()) return false;
  if (text.find("how m") != std::string::npos) return true;
  const size_t last_sentence = std::min(text.rfind(". ") + 1, text.size());
  // The first question word decides: "what is left when ..." asks for no time.
  for (const std::string_view word : split_words(std::string_view(text).substr(last_sentence))) {
    if (is_one_of(word, "calculate compute find how what")) break;
    if (is_one_of(word, "describe explain list name when where which who whom whose why"))
      return false;
  }
  const auto may_be_a_year = [](const Numeral& n) {
    return n.end - n.begin == 4 && n.value >= 1000;
  };
  return given.size() >= 2 &&
         (!std::ranges::all_of(given, may_be_a_year) ||
          text.find_first_of("+*/") != std::string::npos ||
          mentions_any(text, "difference divided minus plus product sum times"));
}

bool asks_for_a_count(std::string_view question) {
  const std::string text = fold_case(question);
  const size_t at = text.rfind("how many");
  if (at == std::string::npos) return false;
  const auto words = split_words(std::string_view(text).substr(at));
  const auto is_measure = [](std::string_view word) {
    return is_one_of(word,
                     "acres calories centimeters centimetres cents cm cubic cups days degrees "
                     "dollars euros feet gallons grams hours inches kg kilograms kilometers "
                     "kilometres km liters litres meters metres miles milliliters millilitres "
                     "minutes ml months ounces percent pounds seconds square times tons weeks "
                     "yards years");
  };
  return std::none_of(words.begin(), words.begin() + std::min<size_t>(words.size(), 5), is_measure);
}

}  // namespace kvgraft::knowledge
