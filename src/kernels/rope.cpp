#include "kernels/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/elementary.h"

namespace kvgraft::kernels {
namespace {

/// The index of the frequency that turns `turns` times over the model's original context.
double index_turning(const Rope& rope, double turns) {
  const double wavelength = rope.yarn_context / (turns * 2 * std::numbers::pi);
  return static_cast<double>(rope.dims) * elementary::log(wavelength) /
         (2 * elementary::log(rope.base));
}

/// Radians for each position.
double frequency(const Rope& rope, size_t index) {
  const auto i = static_cast<double>(index);
  const auto dims = static_cast<double>(rope.dims);
  double unscaled = elementary::exp(-2 * i / dims * elementary::log(rope.base));
  if (rope.divisors != nullptr) unscaled /= rope.divisors[index];
  if (rope.yarn_mix == 0) return unscaled * rope.scale;

  // YaRN leaves fast frequencies as they are, scales slow ones, and blends those between.
  const double low = std::max(0.0, std::floor(index_turning(rope, rope.yarn_fast)));
  const double high = std::min(dims - 1, std::ceil(index_turning(rope, rope.yarn_slow)));
  const double ramp = std::clamp((i - low) / std::max(0.001, high - low), 0.0, 1.0);
  const double kept = (1 - ramp) * rope.yarn_mix;
  return unscaled * (kept + rope.scale * (1 - kept));
}

size_t axis_of(const Rope& rope, size_t index) {
  if (rope.sections == Rope::Sections::None) return 0;
  const std::array<int, 4>& sizes = rope.section_sizes;
  int sector = static_cast<int>(index) % (sizes[0] + sizes[1] + sizes[2] + sizes[3]);
  if (rope.sections == Rope::Sections::InTurn)
    return sector < 3 * sizes[sector % 3] ? sector % 3 : 3;
  size_t axis = 0;
  while (sector >= sizes[axis]) sector -= sizes[axis++];
  return axis;
}

}  // namespace

Rotations::Rotations(const Rope& rope, std::span<const int32_t> positions, const ForEach& for_each)
    : count_(rope.dims / 2), pairs_(rope.pairs) {
  const size_t tokens = positions.size() / (rope.sections == Rope::Sections::None ? 1 : 4);
  double magnitude = rope.magnitude;
  if (rope.yarn_mix != 0) magnitude *= 1 - 0.1 * elementary::log(rope.scale);

  std::vector<double> steps(count_);
  std::vector<std::span<const int32_t>> axes(count_);
  for (size_t i = 0; i < count_; ++i) {
    steps[i] = frequency(rope, i);
    axes[i] = positions.subspan(axis_of(rope, i) * tokens, tokens);
  }
  rotations_.resize(tokens * count_);
  constexpr size_t kWeightOfTurn = 32;
  for_each(tokens, count_ * kWeightOfTurn, [&](size_t token) {
    for (size_t i = 0; i < count_; ++i) {
      const auto [cos, sin] = elementary::turn(axes[i][token] * steps[i]);
      rotations_[token * count_ + i] = {static_cast<float>(cos * magnitude),
                                        static_cast<float>(sin * magnitude)};
    }
  });
}

}  // namespace kvgraft::kernels
