#include "values/answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "library/words.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

constexpr double kRelativeTolerance = 1e-9;
/// However large a whole number is, a float may be only this far from it.
constexpr double kWholeTolerance = 1e-3;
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

/// What the last `command{...}` in `text` holds, braces and all.
std::optional<std::string_view> argument_of(std::string_view command, std::string_view text) {
  const size_t open = text.rfind(command);
  if (open == std::string_view::npos) return std::nullopt;
  text.remove_prefix(open + command.size());
  int depth = 0;
  for (size_t at = 0; text.starts_with('{') && at < text.size(); ++at) {
    depth += (text[at] == '{') - (text[at] == '}');
    if (depth == 0) return text.substr(0, at + 1);
  }
  return std::nullopt;
}

/// `answer` without the LaTeX that only sets how it looks.
std::string without_typesetting(std::string_view answer) {
  std::string text(answer);
  for (const std::string_view command : {"\\boxed", "\\text", "\\mathrm"}) {
    if (const auto argument = argument_of(command, text)) {
      text.replace(text.rfind(command), command.size() + argument->size(),
                   " " + std::string(argument->substr(1, argument->size() - 2)));
    }
  }
  constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
      {"\\%", "%"},   {"\\$", "$"},    {"{,}", ","},    {"\\ ", " "},
      {"\\,", ""},    {"\\!", ""},     {"\\(", ""},     {"\\)", ""},
      {"\\left", ""}, {"\\right", ""}, {"^\\circ", ""}, {"^{\\circ}", ""}};
  for (const auto& [mark, plain] : kMarks) {
    for (size_t at = 0; (at = text.find(mark, at)) != std::string::npos;) {
      text.replace(at, mark.size(), plain);
    }
  }
  return collapse_spaces(text);
}

/// Parts "15 cm" into its number and its unit. "3 million" and "2 x" have no unit.
std::pair<std::string_view, std::string_view> split_unit(std::string_view text) {
  const size_t space = text.find(' ', text.find_first_of("0123456789"));
  if (space == std::string_view::npos) return {text, ""};
  const std::string_view unit = text.substr(space + 1);
  const auto words = split_words(unit);
  const auto changes_the_number = [](std::string_view word) {
    return is_one_of(fold_case(word),
                     "am bc billion dozen e hundred i k million n not or pi pm "
                     "thousand trillion x y z");
  };
  if (words.empty() || words.size() > 3 || is_digit(words[0][0]) ||
      words[0].data() > unit.data() + 2 || std::ranges::any_of(words, changes_the_number)) {
    return {text, ""};
  }
  return {text.substr(0, space), unit};
}

bool same_number(const Number& wanted, const Number& got) {
  const double error = std::abs(wanted.value - got.value);
  const double tolerance = wanted.value == 0 ? kZero : kRelativeTolerance * std::abs(wanted.value);
  if (wanted.digits.empty()) return std::isfinite(wanted.value) && error <= tolerance;
  if (!got.digits.empty()) return wanted.digits == got.digits;
  // Adding 0 turns -0 into 0.
  return error <= std::min(tolerance, kWholeTolerance) &&
         fmt::format("{:.0f}", std::round(got.value) + 0.0) == wanted.digits;
}

bool same_item(std::string_view expected, std::string_view actual) {
  const auto [wanted_text, wanted_unit] = split_unit(trim(expected));
  const auto [got_text, got_unit] = split_unit(trim(actual));
  const auto wanted = parse_signed(wanted_text);
  const auto got = parse_signed(got_text);
  if (!wanted || !got) return plain_text(expected) == plain_text(actual);
  return same_number(*wanted, *got) &&
         (wanted_unit.empty() || got_unit.empty() || wanted_unit == got_unit);
}

/// Compares tuples and lists, such as "(3, 3.5)", item by item.
bool same_items(std::string_view expected, std::string_view actual) {
  constexpr std::string_view kSeparators = "()[]{},";
  for (;;) {
    const size_t wanted = expected.find_first_of(kSeparators);
    const size_t got = actual.find_first_of(kSeparators);
    if (!same_item(expected.substr(0, wanted), actual.substr(0, got))) return false;
    if (wanted == expected.npos || got == actual.npos) return wanted == got;
    if (expected[wanted] != actual[got]) return false;
    expected.remove_prefix(wanted + 1);
    actual.remove_prefix(got + 1);
  }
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

bool same_answer(std::string_view expected, std::string_view actual) {
  const std::string wanted = without_typesetting(expected);
  const std::string got = without_typesetting(actual);
  if (same_item(expected, actual)) return true;
  // Only numbers are read loosely: a text answer may be about its backslashes.
  if (std::ranges::none_of(wanted, is_digit)) return false;
  const auto pointed = parse_number(wanted) ? std::nullopt : with_decimal_point(wanted);
  if (pointed && same_item(*pointed, got)) return true;
  return wanted.find_first_of("([{") == 0 ? same_items(wanted, got) : same_item(wanted, got);
}

std::string expected_answer(std::string_view field) {
  const size_t mark = field.rfind("####");
  if (mark != std::string_view::npos) return std::string(trim(field.substr(mark + 4)));
  const auto boxed = argument_of("\\boxed", field);
  return std::string(trim(boxed ? boxed->substr(1, boxed->size() - 2) : field));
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
  if (output.size() < 16 || output.size() > 24 || std::abs(value) >= 1e15)
    return std::string(output);
  return fmt::format("{:.{}g}", value, std::abs(value) < 1e9 ? 12 : 15);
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

std::optional<std::string> stated_answer(std::string_view question, std::string_view reply) {
  const auto numerals = find_digits(reply);
  if (asks_for_a_number(question) && !numerals.empty()) {
    return (numerals.back().negative ? "-" : "") + numerals.back().text;
  }
  if (trim(reply).empty()) return std::nullopt;
  return std::string(trim(reply));
}

}  // namespace kvgraft::knowledge
