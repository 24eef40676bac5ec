#include "chat/number_grammar.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <vector>

namespace kvgraft::chat {
namespace {

/// A number in units of its last decimal.
using Fixed = __int128_t;

constexpr int64_t kLargest = (int64_t{1} << 53) - 1;  // That JSON carries exactly.
constexpr int kBoundDecimals = 9;
constexpr int kMaxListed = 1000;
constexpr int kMaxDivisor = 100;

int64_t power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

/// The whole numbers from `least` to `most`, which are not negative.
std::string whole_span(int64_t least, int64_t most) {
  std::vector<std::string> choices;
  // Each round takes the widest run that is a prefix, a range of digits, and any further digits.
  while (least <= most) {
    int64_t unit = 1;
    int further = 0;
    for (; least > 0 && least % (10 * unit) == 0 && 10 * unit <= most - least + 1; ++further) {
      unit *= 10;
    }
    const int64_t prefix = least / unit / 10;
    const int64_t digit = least / unit % 10;
    const int64_t digits = std::min(10 - digit, (most - least + 1) / unit);
    choices.push_back(fmt::format(R"("{}" [{}-{}] [0-9]{{{}}})",
                                  prefix > 0 ? std::to_string(prefix) : "", digit,
                                  digit + digits - 1, further));
    least += digits * unit;
  }
  return any_of(choices);
}

/// From one to `decimals` digits that, filled up with zeros, make from `least` to `most`.
std::string decimals_span(int64_t least, int64_t most, int decimals) {
  const int64_t unit = power_of_ten(decimals - 1);
  if (least == 0 && most == 10 * unit - 1) return fmt::format("[0-9]{{1,{}}}", decimals);
  std::vector<std::string> choices;
  for (int64_t digit = least / unit; digit <= most / unit; ++digit) {
    const int64_t low = std::max<int64_t>(least - digit * unit, 0);
    const int64_t high = std::min(most - digit * unit, unit - 1);
    const std::string rest =
        decimals == 1
            ? ""
            : fmt::format("({}){}", decimals_span(low, high, decimals - 1), low == 0 ? "?" : "");
    choices.push_back(fmt::format(R"("{}" {})", digit, rest));
  }
  return any_of(choices);
}

/// The numbers from `least` to `most`, which are not negative.
std::string span(Fixed least, Fixed most, int decimals) {
  const int64_t one = power_of_ten(decimals);
  const auto first = static_cast<int64_t>(least / one);
  const auto last = static_cast<int64_t>(most / one);
  if (decimals == 0) return whole_span(first, last);
  std::vector<std::string> choices;
  const auto add = [&](int64_t from, int64_t to) {
    const auto low = static_cast<int64_t>(std::max<Fixed>(least - Fixed{from} * one, 0));
    const auto high = static_cast<int64_t>(std::min<Fixed>(most - Fixed{to} * one, one - 1));
    choices.push_back(fmt::format(R"({} ("." {}){})", whole_span(from, to),
                                  decimals_span(low, high, decimals), low == 0 ? "?" : ""));
  };
  add(first, first);
  if (last > first + 1) add(first + 1, last - 1);
  if (last > first) add(last, last);
  return any_of(choices);
}

/// Positive multiples of `divisor`, with a rule for each remainder of the digits so far.
std::string multiples(Gbnf& rules, int divisor) {
  std::vector<std::string> remainders(divisor);
  for (std::string& name : remainders) name = rules.declare();
  const auto digits_after = [&](int remainder, int first_digit) {
    std::vector<std::string> choices;
    for (int digit = first_digit; digit <= 9; ++digit) {
      choices.push_back(
          fmt::format(R"("{}" {})", digit, remainders[(10 * remainder + digit) % divisor]));
    }
    return any_of(choices);
  };
  for (int i = 0; i < divisor; ++i)
    rules.define(remainders[i], digits_after(i, 0) + (i == 0 ? "?" : ""));
  return digits_after(0, 1);
}

/// The least number above a bound, or at it. `sign` is -1 to mirror an upper bound into a lower
/// one.
Fixed lower_bound(const Json& flat, const char* inclusive, const char* exclusive, int sign,
                  int64_t one) {
  Fixed least = -Fixed{kLargest} * one;
  for (const char* name : {inclusive, exclusive}) {
    if (!flat.contains(name)) continue;
    const double bound = std::clamp<double>(sign * flat[name].get<double>(), -kLargest, kLargest);
    const double whole = std::floor(bound);
    const double units = std::round((bound - whole) * static_cast<double>(one));
    // The bound is a double, so 0.1 must compare as the double that "0.1" is read into.
    const double nearest = (whole * static_cast<double>(one) + units) / static_cast<double>(one);
    const bool is_out = name == exclusive ? nearest <= bound : nearest < bound;
    least = std::max(
        least, static_cast<Fixed>(whole) * one + static_cast<Fixed>(units) + (is_out ? 1 : 0));
  }
  return least;
}

}  // namespace

std::optional<std::string> number_expression(Gbnf& rules, const Json& flat) {
  const bool is_integer = flat["type"] == "integer";
  const double multiple = flat.value("multipleOf", 0.0);
  const auto is_whole_at = [&](int decimals) {
    const double scaled = multiple * static_cast<double>(power_of_ten(decimals));
    return scaled >= 0.5 && scaled < kLargest && std::abs(scaled - std::round(scaled)) < 1e-6;
  };
  int decimals = 0;
  while (!is_integer && decimals < kBoundDecimals && !is_whole_at(decimals)) ++decimals;
  const int64_t one = power_of_ten(decimals);
  const int64_t step =
      is_whole_at(decimals) ? std::llround(multiple * static_cast<double>(one)) : 1;

  const Fixed largest = Fixed{kLargest} * one;
  const Fixed least = lower_bound(flat, "minimum", "exclusiveMinimum", 1, one);
  const Fixed most = -lower_bound(flat, "maximum", "exclusiveMaximum", -1, one);
  if (least == -largest && most == largest && multiple == 0 && !flat.contains("maximum")) {
    return is_integer ? "integer" : "number";
  }

  std::vector<std::string> choices;
  // The numbers on one side of zero, by their size.
  const auto add = [&](std::string_view sign, Fixed from, Fixed to) {
    from += (step - from % step) % step;
    if (from > to) return;
    std::vector<std::string> sizes;
    if (step > 1 && (to - from) / step < kMaxListed) {
      for (Fixed size = from; size <= to; size += step) sizes.push_back(span(size, size, decimals));
    } else if (step > 1 && step <= kMaxDivisor && decimals == 0 && from <= step && to == largest) {
      if (from == 0) sizes.push_back(literal("0"));
      sizes.push_back(multiples(rules, static_cast<int>(step)));
    } else {
      sizes.push_back(span(from, to, decimals));
    }
    choices.push_back(literal(sign) + " " + any_of(sizes));
  };
  add("", std::max<Fixed>(least, 0), most);
  add("-", std::max<Fixed>(-most, 1), -least);
  return choices.empty() ? std::nullopt : std::optional(any_of(choices));
}

}  // namespace kvgraft::chat
