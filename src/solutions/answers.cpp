#include "solutions/answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "library/words.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {
namespace {

constexpr double kRelativeTolerance = 1e-9;
/// Nothing is relatively near zero, but 0.1 + 0.2 - 0.3 should still be it.
constexpr double kZero = 1e-12;

bool strip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trim(text.substr(prefix.size()));
  return true;
}

void strip_marks(std::string_view& text) {
  for (const std::string_view mark : {"$", "€", "£", "¥", "%"}) {
    strip_prefix(text, mark);
    if (text.ends_with(mark)) text = trim(text.substr(0, text.size() - mark.size()));
  }
}

struct Number {
  double value = 0;
  std::string digits;  ///< If it was written as a whole number, of any size.
};

std::optional<Number> parse_unsigned(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.empty() || !(is_digit(text.front()) || text.front() == '.')) return std::nullopt;
  if (const auto numerals = find_digits(text);
      numerals.size() == 1 && numerals[0].end - numerals[0].begin == text.size()) {
    const bool whole = text.find('.') == std::string_view::npos;
    return Number{numerals[0].value, whole ? numerals[0].text : ""};
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return Number{value};
}

std::optional<Number> parse_fraction(std::string_view whole, std::string_view top,
                                     std::string_view bottom) {
  const auto base = whole.empty() ? Number{} : parse_unsigned(whole);
  const auto numerator = parse_unsigned(trim(top));
  const auto denominator = parse_unsigned(trim(bottom));
  if (!base || !numerator || !denominator || denominator->value == 0) return std::nullopt;
  return Number{base->value + numerator->value / denominator->value};
}

std::optional<Number> parse_magnitude(std::string_view text) {
  if (strip_prefix(text, "\\frac{") || strip_prefix(text, "\\dfrac{")) {
    const size_t middle = text.find("}{");
    if (middle == std::string_view::npos || !text.ends_with('}')) return std::nullopt;
    text.remove_suffix(1);
    return parse_fraction("", text.substr(0, middle), text.substr(middle + 2));
  }
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return parse_unsigned(text);
  const std::string_view left = trim(text.substr(0, slash));
  const size_t space = left.find(' ');
  if (space == std::string_view::npos) return parse_fraction("", left, text.substr(slash + 1));
  return parse_fraction(left.substr(0, space), left.substr(space), text.substr(slash + 1));
}

std::optional<Number> parse_signed(std::string_view text) {
  strip_marks(text = trim(text));
  const bool negative = strip_prefix(text, "-") || strip_prefix(text, "−");
  if (!negative) strip_prefix(text, "+");
  strip_marks(text);
  auto number = parse_magnitude(text);
  if (number && negative && number->value != 0) {
    number->value = -number->value;
    if (!number->digits.empty()) number->digits.insert(0, "-");
  }
  return number;
}

std::string plain_text(std::string_view text) {
  const std::string plain = collapse_spaces(normalize_unicode(text));
  const std::string folded = fold_case(plain);
  return is_one_of(folded, "yes no true false") ? folded : plain;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const auto number = parse_signed(text);
  return number ? std::optional(number->value) : std::nullopt;
}

bool same_answer(std::string_view expected, std::string_view actual) {
  const auto wanted = parse_signed(expected);
  const auto got = parse_signed(actual);
  if (!wanted || !got) return plain_text(expected) == plain_text(actual);
  if (!wanted->digits.empty() && !got->digits.empty()) return wanted->digits == got->digits;
  const double tolerance =
      wanted->value == 0 ? kZero : kRelativeTolerance * std::abs(wanted->value);
  return std::isfinite(wanted->value) && std::abs(wanted->value - got->value) <= tolerance;
}

std::string expected_answer(std::string_view field) {
  const size_t mark = field.rfind("####");
  return std::string(trim(mark == std::string_view::npos ? field : field.substr(mark + 4)));
}

std::string printed_answer(std::string_view output, size_t lines) {
  output = trim(output);
  const auto all = split_lines(output);
  if (all.size() > lines)
    output = trim(output.substr(all[all.size() - lines].data() - output.data()));

  double value = 0;
  const auto [end, error] = std::from_chars(output.begin(), output.end(), value);
  const bool is_float =
      error == std::errc() && end == output.end() && output.find('.') != std::string_view::npos;
  if (!is_float) return std::string(output);
  if (output.ends_with(".0")) return value == 0 ? "0" : std::string(output.begin(), end - 2);
  // Only a float printed in full has noise; "3.50" was meant that way.
  if (output.size() < 16 || output.size() > 24) return std::string(output);
  return fmt::format("{:.{}g}", value, std::abs(value) < 1e9 ? 12 : 15);
}

std::optional<std::string> stated_answer(std::string_view question, std::string_view reply) {
  const size_t given = find_digits(question).size();
  const bool is_calculation =
      given >= 2 || (given == 1 && fold_case(question).find("how m") != std::string::npos);
  const auto numerals = find_digits(reply);
  if (is_calculation && !numerals.empty()) {
    return (numerals.back().negative ? "-" : "") + numerals.back().text;
  }
  if (trim(reply).empty()) return std::nullopt;
  return std::string(trim(reply));
}

}  // namespace kvgraft::knowledge
