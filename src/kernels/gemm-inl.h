// The floating-point matrix product behind attention and unquantised weights.

#if defined(KVGRAFT_KERNELS_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_GEMM_INL_H
#undef KVGRAFT_KERNELS_GEMM_INL_H
#else
#define KVGRAFT_KERNELS_GEMM_INL_H
#endif

#include <array>
#include <utility>

#include "kernels/lookahead.h"
#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

/// A row-major matrix whose rows lie `stride` values apart.
template <class T>
struct Strided {
  T* data;
  size_t stride;

  T* operator[](size_t row) const { return data + row * stride; }
  Strided from(size_t row, size_t column) const { return {data + row * stride + column, stride}; }
  operator Strided<const T>() const { return {data, stride}; }
};

/// The columns of the widest tile.
inline constexpr size_t kStrip = 4 * kLanes;

/// The most rows in a tile. With two vectors each, their sums fill AVX2's sixteen registers.
inline constexpr size_t kTileRows = 6;

/// The vectors in a row of a tile, where the columns come in multiples of `width`.
constexpr size_t tile_vectors(size_t rows, size_t width) {
  return std::min<size_t>(width / kLanes, HWY_TARGET == HWY_AVX2 && rows > 2 ? 2 : 4);
}

/// The steps of a Lookahead in a tile, for each unit of depth: one for each line of float16 read.
constexpr size_t steps_of(size_t vectors) { return (vectors * kLanes + 31) / 32; }

/// Whether a product starts from zero, or goes on from what its outputs hold.
enum class Sums { Start, Continue };

struct GemmShape {
  size_t rows;
  size_t depth;
  size_t columns;
};

template <size_t kRows, size_t kVectors, class B>
HWY_NOINLINE void gemm_tile(Strided<const float> a, Strided<const B> b, Strided<float> c,
                            size_t depth, Sums start, Lookahead& ahead) {
  const auto place = [&](size_t i) { return c[i / kVectors] + i % kVectors * kLanes; };
  VF sums[kRows * kVectors];
#pragma GCC unroll 24
  for (size_t i = 0; i < kRows * kVectors; ++i) {
    sums[i] = start == Sums::Start ? hn::Zero(df) : load(place(i));
  }
  Lookahead::Walk walk(ahead);
#pragma GCC unroll 2
  for (size_t k = 0; k < depth; ++k) {
    walk.step<steps_of(kVectors)>();
    VF columns[kVectors];
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) columns[v] = load(b[k] + v * kLanes);
#pragma GCC unroll 24
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      sums[i] = fma(splat(a[i / kVectors][k]), columns[i % kVectors], sums[i]);
    }
  }
#pragma GCC unroll 24
  for (size_t i = 0; i < kRows * kVectors; ++i) store(sums[i], place(i));
}

/// Calls `use(row, height, column)` for each tile of a product.
template <size_t kWidth, class Use>
HWY_INLINE void for_each_tile(size_t rows, size_t columns, const Use& use) {
  for (size_t row = 0; row < rows; row += kTileRows) {
    const size_t height = std::min(kTileRows, rows - row);
    for (size_t column = 0; column < columns; column += tile_vectors(height, kWidth) * kLanes) {
      use(row, height, column);
    }
  }
}

/// The steps that `gemm` has its Lookahead take, for each unit of depth in kWidth columns.
template <size_t kWidth>
size_t gemm_steps(size_t rows) {
  size_t steps = 0;
  for_each_tile<kWidth>(rows, kWidth, [&](size_t, size_t height, size_t) {
    steps += steps_of(tile_vectors(height, kWidth));
  });
  return steps;
}

/// c[rows, columns] = a[rows, depth] b[depth, columns]. Each output is one chain of fused
/// multiply-adds, in order of depth, so the tiling has no say in the result. The columns must be a
/// multiple of kWidth.
template <class B, size_t kWidth>
void gemm(Strided<const float> a, Strided<const B> b, Strided<float> c, GemmShape shape, Sums start,
          Lookahead& ahead) {
  static constexpr auto kTiles = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&gemm_tile<kIndex + 1, tile_vectors(kIndex + 1, kWidth), B>...};
  }(std::make_index_sequence<kTileRows>());
  for_each_tile<kWidth>(shape.rows, shape.columns, [&](size_t row, size_t height, size_t column) {
    kTiles[height - 1](a.from(row, 0), b.from(0, column), c.from(row, column), shape.depth, start,
                       ahead);
  });
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
