#include "base/size.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace kvgraft {
namespace {

constexpr std::string_view kUnits = "BKMGT";

}  // namespace

uint64_t parse_size(std::string_view text) {
  const char* const last = text.data() + text.size();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), last, number, std::chars_format::fixed);
  std::string unit(end, last);
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::toupper(c); });

  const size_t power = unit.empty() ? 0 : kUnits.find(unit.front());
  const bool known = power != std::string_view::npos &&
                     (unit.size() <= 1 || unit.substr(1) == "B" || unit.substr(1) == "IB");
  const double bytes = known ? std::ldexp(number, 10 * static_cast<int>(power)) : -1;
  if (error != std::errc() || !(bytes >= 0 && bytes < 0x1p63)) {
    fail(ErrorKind::InvalidInput, "{:?} is not a size; write it as 500M or 20G", text);
  }
  return static_cast<uint64_t>(bytes);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto number = static_cast<double>(bytes);
  size_t power = 0;
  for (; number >= 1024 && power + 1 < kUnits.size(); ++power) number /= 1024;
  return fmt::format("{:.1f} {}iB", number, kUnits[power]);
}

std::optional<uint64_t> parse_count(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::to_string(number) == text ? std::optional(number) : std::nullopt;
}

std::string count_of(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace kvgraft
