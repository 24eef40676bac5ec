#pragma once

#include <optional>
#include <string>
#include <string_view>

/// Texts that are one number and no more.
namespace kvgraft::knowledge {

/// The signs that may stand before an amount.
inline constexpr std::string_view kCurrencySigns[] = {"$", "€", "£", "¥"};

/// Reads "-1,250.5", "$18", "40%", "1e-3", "3/4", "1 1/2" or "\frac{3}{4}".
std::optional<double> parse_number(std::string_view text);

/// A number with a decimal comma or grouped digits, such as "1.250,5" or "1 200 000", as Python
/// writes it. Nothing for any other text.
std::optional<std::string> with_decimal_point(std::string_view text);

/// Whether both are numbers, and equal: whole ones exactly, and others but for the noise of
/// floating point. `expected` may have a decimal comma, if it is no number otherwise.
bool same_number(std::string_view expected, std::string_view actual);

}  // namespace kvgraft::knowledge
