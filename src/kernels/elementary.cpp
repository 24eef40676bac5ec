#include "kernels/elementary.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace kvgraft::kernels::elementary {

using std::numbers::ln2;

double exp(double x) {
  if (std::isnan(x)) return x;
  x = std::clamp(x, -700.0, 700.0);
  const double n = std::round(x / ln2);
  const double r = x - n * ln2;
  double series = 1;
  for (int k = 14; k > 0; --k) series = 1 + series * r / k;
  return std::ldexp(series, static_cast<int>(n));
}

double log(double x) {
  // x = 2^n m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
  int n = 0;
  std::frexp(x * std::numbers::sqrt2 / 2, &n);
  const double m = std::ldexp(x, -n);
  const double z = (m - 1) / (m + 1);
  double series = 0;
  for (int k = 21; k > 0; k -= 2) series = series * z * z + 1.0 / k;
  return n * ln2 + 2 * z * series;
}

Turn turn(double angle) {
  // A quarter turn in two parts. The first is short enough for its multiples to be exact.
  constexpr double kQuarterHigh = 0x1.921fb4p0;
  constexpr double kQuarterLow = 0x1.4442d18469899p-24;
  const double quarters = std::round(angle * (2 / std::numbers::pi));
  const double r = angle - quarters * kQuarterHigh - quarters * kQuarterLow;

  double cos = 1;
  double sin = 1;
#pragma GCC unroll 8
  for (int k = 16; k > 0; k -= 2) {
    cos = 1 - cos * (r * r * (1.0 / (k * (k - 1))));
    sin = 1 - sin * (r * r * (1.0 / (k * (k + 1))));
  }
  sin *= r;
  const Turn by_quadrant[] = {{cos, sin}, {-sin, cos}, {-cos, -sin}, {sin, -cos}};
  return by_quadrant[std::llround(quarters) & 3];
}

}  // namespace kvgraft::kernels::elementary
