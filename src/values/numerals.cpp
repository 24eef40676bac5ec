#include "values/numerals.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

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

/// Unlike `strtod`, this reads a decimal point whatever the host program's locale.
double value_of(std::string_view digits) {
  double value = HUGE_VAL;  // It stays if the number is out of range.
  std::from_chars(digits.begin(), digits.end(), value);
  return value;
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
      if (begin >= done_ && !is_digit(word.front())) take_word(begin, fold_case(word), word.size());
      for (size_t at = begin; at < begin + word.size(); ++at) {
        if (at >= done_ && opens_a_number(at)) take_digits(at);
      }
    }
    return std::move(numerals_);
  }

 private:
  /// Digits that follow a Latin letter belong to a name, unless that is the x of "3x4".
  bool opens_a_number(size_t at) const {
    if (!is_digit(text_[at])) return false;
    const char before = at > 0 ? text_[at - 1] : ' ';
    return before == 'x' ? done_ > 0 && trim(text_.substr(done_, at - done_)) == "x"
                         : !is_lower(before) && !is_upper(before) && !is_digit(before);
  }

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
    numerals_.push_back({.begin = begin,
                         .end = end,
                         .form = form,
                         .text = text,
                         .value = value_of(text),
                         .negative = before == "-" || before.ends_with(" -") ||
                                     before.ends_with("(-") || before.ends_with("−")});
  }

  std::string_view text_;
  size_t done_ = 0;
  std::vector<Numeral> numerals_;
};

}  // namespace

std::optional<int> spelled_value(std::string_view word) {
  if (const auto* found = std::ranges::find(kOnes, word); found != kOnes.end()) {
    return found - kOnes.begin();
  }
  if (const auto* found = std::ranges::find(kTens, word); found != kTens.end()) {
    return 20 + 10 * (found - kTens.begin());
  }
  return std::nullopt;
}

std::vector<Numeral> find_numerals(std::string_view text) { return NumeralScanner(text).scan(); }

std::vector<Numeral> find_digits(std::string_view text) {
  std::vector<Numeral> numerals = find_numerals(text);
  std::erase_if(numerals, [](const Numeral& n) { return n.form != Numeral::Form::Digits; });
  return numerals;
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

}  // namespace kvgraft::knowledge
