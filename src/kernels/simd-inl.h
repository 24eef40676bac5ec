// The vector vocabulary of the kernels, compiled once for each target.
//
// The rule that makes all targets agree: a lane is an independent output, so that the number of
// lanes never enters a sum. Where a sum must run along a row, `sum_of` fixes its order.

#if defined(KVGRAFT_KERNELS_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_SIMD_INL_H
#undef KVGRAFT_KERNELS_SIMD_INL_H
#else
#define KVGRAFT_KERNELS_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> df;
inline constexpr hn::ScalableTag<int32_t> di;
inline constexpr hn::ScalableTag<uint32_t> du;
using VF = hn::Vec<hn::ScalableTag<float>>;
using VI = hn::Vec<hn::ScalableTag<int32_t>>;
using VU = hn::Vec<hn::ScalableTag<uint32_t>>;

inline constexpr size_t kLanes = HWY_LANES(float);

constexpr size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

HWY_INLINE VF splat(float x) { return hn::Set(df, x); }

/// a * b + c, rounded once on every target.
HWY_INLINE VF fma(VF a, VF b, VF c) {
#if HWY_TARGET == HWY_SCALAR
  return splat(std::fma(hn::GetLane(a), hn::GetLane(b), hn::GetLane(c)));
#else
  static_assert(HWY_NATIVE_FMA);
  return hn::MulAdd(a, b, c);
#endif
}

/// Keeps the compiler from regrouping a chain of operations, or from moving them all to its end.
template <class V>
HWY_INLINE V in_register(V v) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && !HWY_COMPILER_CLANG
  asm("" : "+v"(v.raw));
#endif
  return v;
}

/// Loads float, float16_t or bfloat16_t as float.
template <class T>
HWY_INLINE VF load(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(df, from);
  } else {
    return hn::PromoteTo(df, hn::LoadU(hn::Rebind<T, hn::ScalableTag<float>>(), from));
  }
}

HWY_INLINE void store(VF v, float* to) { hn::StoreU(v, df, to); }

/// out[i] = f(in[i]...) for i < n. The tail runs through the same code as the body.
template <class F, class... In>
HWY_INLINE void transform(float* out, size_t n, const F& f, const In*... in) {
  size_t i = 0;
  for (; i + kLanes <= n; i += kLanes) store(f(load(in + i)...), out + i);
  if (i < n) hn::StoreN(f(hn::LoadN(df, in + i, n - i)...), df, out + i, n - i);
}

/// Swaps vectors and lanes.
HWY_INLINE void transpose([[maybe_unused]] VF (&vectors)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (size_t span = 1; span < kLanes; span *= 2) {  // Each round is a perfect shuffle.
    VF next[kLanes];
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = hn::InterleaveWholeLower(df, vectors[i], vectors[i + kLanes / 2]);
      next[2 * i + 1] = hn::InterleaveWholeUpper(df, vectors[i], vectors[i + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kLanes; ++i) vectors[i] = next[i];
  }
#endif
}

/// A row is summed as this many interleaved partial sums, which are then added as a tree.
inline constexpr size_t kSumWays = 16;

template <size_t kHalf = kSumWays / 2, class T>
HWY_INLINE T add_ways(T (&ways)[kSumWays]) {
#pragma GCC unroll 8
  for (size_t w = 0; w < kHalf; ++w) ways[w] = ways[w] + ways[w + kHalf];
  if constexpr (kHalf > 1) return add_ways<kHalf / 2>(ways);
  return ways[0];
}

/// `add(sum, x)` adds what an element contributes, which must be nothing for zero.
template <class Add>
HWY_INLINE float sum_of(const float* x, size_t n, const Add& add) {
  VF sums[kSumWays / kLanes];
  for (VF& sum : sums) sum = hn::Zero(df);
  size_t i = 0;
  for (; i + kSumWays <= n; i += kSumWays) {
#pragma GCC unroll 16
    for (size_t v = 0; v < kSumWays / kLanes; ++v) sums[v] = add(sums[v], load(x + i + v * kLanes));
  }
  for (size_t v = 0; i < n; i += kLanes, ++v) sums[v] = add(sums[v], hn::LoadN(df, x + i, n - i));

  float ways[kSumWays];
#pragma GCC unroll 16
  for (size_t v = 0; v < kSumWays / kLanes; ++v) store(sums[v], ways + v * kLanes);
  return add_ways(ways);
}

HWY_INLINE float sum_of(const float* x, size_t n) {
  return sum_of(x, n, [](VF sum, VF v) HWY_ATTR { return hn::Add(sum, v); });
}

HWY_INLINE float max_of(const float* x, size_t n) {
  VF top = splat(-INFINITY);
  size_t i = 0;
  for (; i + kLanes <= n; i += kLanes) top = hn::Max(top, load(x + i));
  if (i < n) top = hn::Max(top, hn::LoadNOr(top, df, x + i, n - i));
  return hn::ReduceMax(df, top);
}

/// Replaces each x up to 88 by e^x, within two units in the last place; by exactly 0 below -87.
/// The steps of the vectors alternate, since each step waits for the one before it.
template <size_t kCount>
HWY_INLINE void exp_up_to_88(VF (&x)[kCount]) {
  constexpr float kLowest = -87;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const auto each = [](const auto& step) HWY_ATTR {
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount; ++i) step(i);
  };
  // x = n ln 2 + r, with ln 2 in two parts so that the first product is exact.
  VF shifted[kCount], r[kCount], series[kCount];
  each([&](size_t i) HWY_ATTR { shifted[i] = fma(x[i], splat(0x1.715476p0F), splat(kRounder)); });
  each([&](size_t i) HWY_ATTR {
    const VF n = shifted[i] - splat(kRounder);
    r[i] = fma(n, splat(-0x1.7f7d1cp-20F), fma(n, splat(-0x1.62e4p-1F), x[i]));
    series[i] = splat(1.0F / 5040);
  });
#pragma GCC unroll 8
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    each([&](size_t i) HWY_ATTR { series[i] = in_register(fma(series[i], r[i], splat(term))); });
  }
  each([&](size_t i) HWY_ATTR {
    const VU bits = hn::BitCast(du, series[i]) + hn::ShiftLeft<23>(hn::BitCast(du, shifted[i]));
    x[i] = hn::IfThenZeroElse(hn::Lt(x[i], splat(kLowest)), hn::BitCast(df, bits));
  });
}

HWY_INLINE VF exp_up_to_88(VF x) {
  VF one[] = {x};
  exp_up_to_88(one);
  return one[0];
}

HWY_INLINE VF exp(VF x) { return exp_up_to_88(hn::Min(x, splat(88))); }

HWY_INLINE float exp(float x) { return hn::GetLane(exp(splat(x))); }

HWY_INLINE VF sigmoid(VF x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

HWY_INLINE VF tanh(VF x) {
  // Near zero the quotient would cancel, and the series takes over.
  const VF e = exp(hn::Abs(x) * splat(-2));
  const VF far = hn::CopySign((splat(1) - e) / (splat(1) + e), x);
  const VF square = x * x;
  VF series = splat(62.0F / 2835);
#pragma GCC unroll 4
  for (const float term : {-17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F}) {
    series = fma(series, square, splat(term));
  }
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), series * x, far);
}

/// Replaces each x by e^(x - top), where `top` is the highest.
HWY_INLINE void exponentiate(float* x, size_t n, float top) {
  transform(x, n, [top](VF v) HWY_ATTR { return exp_up_to_88(v - splat(top)); }, x);
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
