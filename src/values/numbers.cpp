#include "values/numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

constexpr double kRelativeTolerance = 1e-9;
/// However large a number is, a float may be only this far from it, or as far as its last digits.
constexpr double kAbsoluteTolerance = 1e-3;
constexpr double kFloatNoise = 1e-14;
/// Nothing is relatively near zero, but 0.1 + 0.2 - 0.3 should still be it.
constexpr double kZero = 1e-12;

bool strip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trim(text.substr(prefix.size()));
  return true;
}

void strip_marks(std::string_view& text) {
  const auto strip = [&](std::string_view mark) {
    strip_prefix(text, mark);
    if (text.ends_with(mark)) text = trim(text.substr(0, text.size() - mark.size()));
  };
  std::ranges::for_each(kCurrencySigns, strip);
  strip("%");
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

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const auto number = parse_signed(text);
  return number ? std::optional(number->value) : std::nullopt;
}

std::optional<std::string> with_decimal_point(std::string_view text) {
  std::string pointed = collapse_spaces(text);
  for (char& byte : pointed) {
    const bool groups = byte == '.' || byte == ' ' || byte == '\'';
    byte = groups ? ',' : byte == ',' ? '.' : byte;
  }
  if (!parse_number(pointed)) return std::nullopt;
  std::erase(pointed, ',');
  return pointed;
}

bool same_number(std::string_view expected, std::string_view actual) {
  std::optional<Number> wanted = parse_signed(expected);
  if (!wanted) wanted = parse_signed(with_decimal_point(expected).value_or(""));
  const std::optional<Number> got = parse_signed(actual);
  if (!wanted || !got) return false;
  if (!wanted->digits.empty() && !got->digits.empty()) return wanted->digits == got->digits;
  const double size = std::abs(wanted->value);
  const double error = std::abs(wanted->value - got->value);
  if (!std::isfinite(size) || error > (size == 0 ? kZero : kRelativeTolerance * size)) return false;
  if (wanted->digits.empty()) return error <= std::max(kAbsoluteTolerance, kFloatNoise * size);
  // Adding 0 turns -0 into 0.
  return error <= kAbsoluteTolerance &&
         fmt::format("{:.0f}", std::round(got->value) + 0.0) == wanted->digits;
}

}  // namespace kvgraft::knowledge
