#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

/// How keys and values enter a cache of 8-bit blocks.
namespace kvgraft::kernels {

/// ggml's Q8_0: each value is `scale * quants[i]`.
struct CacheBlock {
  static constexpr size_t kValues = 32;

  uint16_t scale;  ///< A float16.
  int8_t quants[kValues];
};

/// Rounds `x` to the nearest values that blocks hold. Like `to_halves`, it keeps them all finite
/// as float16.
void to_cache_blocks(std::span<const float> x, std::span<CacheBlock> out);

/// The orthonormal Walsh-Hadamard transform, in place, of a power of two of values. It spreads an
/// outlier over all of them, so that it coarsens no block's scale; and it is its own inverse.
void hadamard(std::span<float> x);

}  // namespace kvgraft::kernels
