#include "kernels/quantised_cache.h"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>

#include "kernels/rows.h"

namespace kvgraft::kernels {

void to_cache_blocks(std::span<const float> x, std::span<CacheBlock> out) {
  constexpr float kLargest = 127;
  constexpr float kLargestScale = 512;   // Times kLargest, it is still a finite float16.
  constexpr float kRounder = 0x1.8p23F;  // Adding it rounds to an integer, ties to even.
  for (CacheBlock& block : out) {
    const std::span values = x.first<CacheBlock::kValues>();
    x = x.subspan(CacheBlock::kValues);
    float top = 0;
    for (const float value : values) top = std::max(top, std::abs(value));
    const float wanted = std::min(top / kLargest, kLargestScale);
    to_halves({&wanted, 1}, {&block.scale, 1});
    const float scale = hwy::F32FromF16Mem(&block.scale);
    const float inverse = scale > 0 ? 1 / scale : 0;
    for (size_t i = 0; i < values.size(); ++i) {
      // In this order of arguments, a NaN becomes a bound.
      const float bounded = std::min(kLargest, std::max(-kLargest, values[i] * inverse));
      block.quants[i] = static_cast<int8_t>(bounded + kRounder - kRounder);
    }
  }
}

void hadamard(std::span<float> x) {
  const float scale = 1 / std::sqrt(static_cast<float>(x.size()));
  for (float& value : x) value *= scale;
  for (size_t half = 1; half < x.size(); half *= 2) {
    for (size_t run = 0; run < x.size(); run += 2 * half) {
      for (size_t i = run; i < run + half; ++i) {
        const float a = x[i];
        const float b = x[i + half];
        x[i] = a + b;
        x[i + half] = a - b;
      }
    }
  }
}

}  // namespace kvgraft::kernels
