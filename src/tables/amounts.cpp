#include "tables/amounts.h"

#include <unicode/uchar.h>
#include <unicode/ucurr.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "values/numerals.h"
#include "values/units.h"

namespace kvgraft::knowledge::tables {
namespace {

constexpr size_t kMaxAmountBytes = 64;
constexpr size_t kMaxUnitBytes = 12;
constexpr size_t kMostWholeDigits = 18;
constexpr size_t kFewestTelephoneDigits = 8;

/// A currency's sign, with any letters for its country, or its code.
bool is_a_currency(std::string_view text) {
  size_t at = std::ranges::find_if_not(text, is_upper) - text.begin();
  if (at < text.size()) {
    const bool is_short = at <= 2;
    const auto sign = static_cast<UChar32>(next_character(text, at));
    return is_short && at == text.size() && u_charType(sign) == U_CURRENCY_SYMBOL;
  }
  if (text.size() != 3) return false;
  constexpr UDate kYear2020 = 1.6e12;
  UErrorCode status = U_ZERO_ERROR;
  return ucurr_isAvailable(icu::UnicodeString::fromUTF8(text).getTerminatedBuffer(), kYear2020,
                           U_DATE_MAX, &status) != 0;
}

/// Takes signs, brackets and a unit off the ends of a number.
struct Affixes {
  int minuses = 0;
  bool has_a_plus = false;
  std::string_view unit;

  bool read(std::string_view before, std::string_view after) {
    const auto take = [](std::string_view& text, char mark) {
      const bool is_first = text.starts_with(mark);
      if (!is_first && !text.ends_with(mark)) return false;
      text = trim(text.substr(is_first ? 1 : 0, text.size() - 1));
      return true;
    };
    const bool touches_before = !before.empty() && before.back() != ' ';
    const bool touches_after = !after.empty() && after.front() != ' ';
    before = trim(before);
    after = trim(after);
    // "12.-" is a price without cents.
    if (after.starts_with(".-") || after.starts_with(",-")) after = trim(after.substr(2));
    if (take(before, '(')) {
      if (!take(after, ')')) return false;
      ++minuses;
    }
    minuses += take(before, '-') + take(after, '-');
    has_a_plus = take(before, '+');
    if (minuses + has_a_plus > 1 || (!before.empty() && !after.empty())) return false;
    unit = before.empty() ? after : before;
    if (unit.empty()) return true;
    // "USD-12" and "12A" are codes.
    if (!before.empty()) return !(touches_before && is_upper(unit.back())) && is_a_currency(unit);
    const bool is_a_letter = unit.size() == 1 && (is_upper(unit[0]) || is_lower(unit[0]));
    return !(touches_after && is_a_letter) && is_a_unit(unit);
  }
};

/// Whether `text` is digits in groups of three, or as India groups them.
bool is_grouped(std::string_view text, char mark) {
  size_t end = text.find(mark);
  if (end == 0 || end > 3 || text[0] == '0') return false;
  bool may_be_an_address = mark == '.' && std::ranges::count(text, mark) == 3;
  for (size_t begin = 0;; begin = end + 1, end = std::min(text.find(mark, begin), text.size())) {
    const std::string_view group = text.substr(begin, end - begin);
    const bool is_last = end == text.size();
    if (!std::ranges::all_of(group, is_digit) ||
        (begin > 0 && group.size() != 3 && (is_last || mark != ',' || group.size() != 2)))
      return false;
    may_be_an_address &= group.size() < 3 || (group >= "100" && group <= "255");
    if (is_last) return !may_be_an_address;
  }
}

/// Reads digits with their marks and exponent.
bool read_magnitude(std::string_view text, Amount& amount) {
  const size_t exponent =
      std::ranges::find_if(text, [](char byte) { return (byte | ' ') == 'e'; }) - text.begin();
  const std::string_view power = text.substr(exponent);
  std::string_view integer = text.substr(0, exponent);
  const auto is_a_mark = [](char byte) { return !is_digit(byte); };
  const size_t first = std::ranges::find_if(integer, is_a_mark) - integer.begin();
  if (first < integer.size()) {
    const size_t last =
        integer.rend() - std::find_if(integer.rbegin(), integer.rend(), is_a_mark) - 1;
    const char mark = integer[last];
    const bool may_be_decimal = (mark == '.' || mark == ',') && integer.find(mark) == last;
    if (may_be_decimal && first == last && power.empty() && is_grouped(integer, mark)) {
      amount.unclear_mark = mark;
    } else if (may_be_decimal) {
      amount.decimal_mark = mark;
      amount.decimals = integer.size() - last - 1;
      integer = integer.substr(0, last);
    } else if (mark == '.' || mark == ',') {
      amount.decimal_mark = mark == '.' ? ',' : '.';
    }
    if (first < integer.size() && !is_grouped(integer, integer[first])) return false;
    amount.is_plain &= first == last && mark == '.';
  } else if (!power.empty() && integer.size() > 1 && is_digit(power.at(1))) {
    return false;
  }
  amount.is_padded = integer.size() > 1 && integer[0] == '0';

  std::array<char, kMaxAmountBytes> plain{};
  char* end = std::ranges::copy_if(integer, plain.data(), is_digit).out;
  if (integer.size() == text.size()) {
    if (static_cast<size_t>(end - plain.data()) > kMostWholeDigits) return false;
    std::from_chars(plain.data(), end, amount.whole.emplace());
    amount.value = static_cast<double>(*amount.whole);
    return true;
  }
  char* const mark = end;
  end = std::ranges::copy(text.substr(integer.size()), end).out;
  if (*mark == ',') *mark = '.';
  const auto [read, error] = std::from_chars(plain.data(), end, amount.value);
  return error == std::errc() && read == end;
}

std::optional<Amount> read_written(std::string_view text) {
  size_t begin = std::ranges::find_if(text, is_digit) - text.begin();
  if (begin == text.size() || begin > kMaxUnitBytes) return std::nullopt;
  size_t end = begin;
  // A mark belongs to the number if a digit follows it.
  for (size_t at = begin; at < text.size() && at - end <= 2; ++at) {
    const char byte = text[at];
    const bool is_a_mark =
        byte == '.' || byte == ',' || byte == ' ' || byte == '\'' || (byte | ' ') == 'e';
    const bool is_its_sign = (byte == '+' || byte == '-') && (text[at - 1] | ' ') == 'e';
    if (is_digit(byte)) {
      end = at + 1;
    } else if (at == end ? !is_a_mark : !is_its_sign) {
      break;
    }
  }
  if (begin > 0 && (text[begin - 1] == '.' || text[begin - 1] == ',')) --begin;

  Amount amount;
  Affixes affixes;
  const std::string_view digits = text.substr(begin, end - begin);
  if (digits.size() < text.size()) {
    if (std::ranges::any_of(text.substr(end), is_digit) ||
        !affixes.read(text.substr(0, begin), text.substr(end)))
      return std::nullopt;
    amount.unit = affixes.unit;
    amount.is_plain = end == text.size() && begin == 1 && affixes.unit.empty();
  }
  if (!read_magnitude(digits, amount)) return std::nullopt;
  if (affixes.has_a_plus && amount.whole && amount.unit.empty() &&
      digits.size() >= kFewestTelephoneDigits && digits.find_first_of(",.") == digits.npos)
    return std::nullopt;
  if (affixes.minuses > 0) amount.value = 0 - amount.value;
  if (affixes.minuses > 0 && amount.whole) amount.whole = -*amount.whole;
  return amount;
}

}  // namespace

bool is_ascii(std::string_view text) {
  return std::ranges::none_of(text, [](char byte) { return (byte & 0x80) != 0; });
}

bool is_a_unit(std::string_view text) {
  if (text.empty() || text.size() > kMaxUnitBytes) return false;
  thread_local std::string known;  // A column repeats its unit.
  if (text == known) return true;
  // After a number, these more often mean thousands, millions or the afternoon.
  const bool is_a_scale = text == "k" || text == "M" || text == "B" || text == "am" || text == "pm";
  if (text != "%" && !is_a_currency(text) && (is_a_scale || unit_called(text) == nullptr))
    return false;
  known = text;
  return true;
}

bool is_nearly_an_amount(std::string_view text) {
  // As hours that run past a day.
  if (text.find(':') != text.npos && text.find_first_not_of("0123456789:") == text.npos)
    return true;
  text.remove_prefix(std::min(text.find_first_not_of("<>=~ "), text.size()));
  for (const std::string_view scale : {"k", "K", "m", "M", "B", "bn", "mn", "+"}) {
    if (text.ends_with(scale) && read_amount({text.substr(0, text.size() - scale.size())}))
      return true;
  }
  return read_amount({text}).has_value();
}

std::string with_ascii_figures(std::string_view text) {
  constexpr char32_t kFullWidthOffset = U'！' - U'!';
  std::string plain;
  for (size_t at = 0; at < text.size();) {
    char32_t character = next_character(text, at);
    if (character >= 0x80) {
      const auto code = static_cast<UChar32>(character);
      if (u_charType(code) == U_FORMAT_CHAR) continue;
      if (character >= U'！' && character <= U'～') character -= kFullWidthOffset;
      if (u_isdigit(code) != 0) character = U'0' + u_charDigitValue(code);
      if (character == U'−' || u_charType(code) == U_DASH_PUNCTUATION) character = '-';
      if (character == U'’') character = '\'';
      if (is_space(character)) character = ' ';
    }
    append_character(plain, character);
  }
  return plain;
}

std::optional<Amount> read_amount(Grid::Field field) {
  const std::string_view text = trim_cell(field.text);
  if (text.empty() || text.size() > kMaxAmountBytes || field.kind == Grid::Kind::Formula)
    return std::nullopt;
  if (field.kind != Grid::Kind::Written) {
    Amount amount;
    if (int64_t whole = 0; std::from_chars(text.begin(), text.end(), whole) ==
                           std::from_chars_result{text.end(), std::errc()})
      amount.whole = whole;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), amount.value);
    if (error != std::errc() || end != text.end() || !std::isfinite(amount.value))
      return std::nullopt;
    return amount;
  }
  if (is_ascii(text)) return read_written(text);
  std::optional<Amount> amount = read_written(with_ascii_figures(text));
  if (amount) amount->is_plain = false;
  return amount;
}

}  // namespace kvgraft::knowledge::tables
