// Quantised weights times inputs rounded to bytes.
//
// A group's dot product is an integer, and so the same whichever instructions compute it. Groups
// are then scaled and added in index order, each output in a lane of its own.

#if defined(KVGRAFT_KERNELS_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_DOT_INL_H
#undef KVGRAFT_KERNELS_DOT_INL_H
#else
#define KVGRAFT_KERNELS_DOT_INL_H
#endif

#include <hwy/cache_control.h>

#include "kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

template <class Format>
concept HasMinimum = requires { &Format::minimum; };

/// Eight-bit codes would saturate a pairwise byte product, so those go through 16 bits.
template <class Format>
inline constexpr bool kWide = kPairwiseBytes && Format::kBits == 8;

/// The inputs that meet one group of weights, as `scale * code`.
template <class Format>
struct Rounded {
  using Code = std::conditional_t<kWide<Format>, int16_t, int8_t>;

  Code codes[Format::kGroup];
  float scale;
  union {
    int32_t bias;       ///< -kZero times the sum of the codes.
    float negated_sum;  ///< Of the inputs, for a format with minimums.
  };
};

template <class Format>
HWY_INLINE void round_group(const float* x, Rounded<Format>& out) {
  VF top = hn::Zero(df);
#pragma GCC unroll 8
  for (size_t i = 0; i < Format::kGroup; i += kLanes) top = hn::Max(top, hn::Abs(load(x + i)));
  const float largest = hn::ReduceMax(df, top);
  const VF inverse = splat(largest > 1e-30F ? 127 / largest : 0);

  const hn::Rebind<typename Rounded<Format>::Code, hn::ScalableTag<int32_t>> dc;
  VI sums = hn::Zero(di);
#pragma GCC unroll 8
  for (size_t i = 0; i < Format::kGroup; i += kLanes) {
    const VI codes = hn::NearestInt(hn::Mul(load(x + i), inverse));
    hn::StoreU(hn::DemoteTo(dc, codes), dc, out.codes + i);
    sums = hn::Add(sums, codes);
  }
  const int32_t sum = hn::ReduceSum(di, sums);
  out.scale = largest / 127;
  if constexpr (HasMinimum<Format>) {
    out.negated_sum = -out.scale * static_cast<float>(sum);
  } else {
    out.bias = -Format::kZero * sum;
  }
}

/// The four bytes at `from`, in every lane.
HWY_INLINE VI splat_word(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(di, word);
}

/// Keeps the compiler from regrouping a chain of integer sums, which runs it out of registers.
template <class V>
HWY_INLINE V pinned(V v) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && !HWY_COMPILER_CLANG
  asm("" : "+v"(v.raw));
#endif
  return v;
}

/// Adds to each lane of `sum` its four `weights` times the four `inputs`.
template <class Format>
HWY_INLINE VI add_quad(VI sum, VU weights, const typename Rounded<Format>::Code* inputs) {
#if HWY_TARGET == HWY_SCALAR
  const uint32_t word = hn::GetLane(weights);
  const auto product = [&](int i) { return static_cast<int>(word >> 8 * i & 0xFF) * inputs[i]; };
  return hn::Add(sum, hn::Set(di, product(0) + product(1) + product(2) + product(3)));
#else
  if constexpr (kWide<Format>) {
    const hn::ScalableTag<int16_t> d16;
    const auto pairs = hn::BitCast(hn::ScalableTag<uint16_t>(), weights);
    const auto even = hn::And(hn::BitCast(d16, pairs), hn::Set(d16, 0xFF));
    const auto odd = hn::BitCast(d16, hn::ShiftRight<8>(pairs));
    sum = pinned(sum + hn::WidenMulPairwiseAdd(di, even, hn::BitCast(d16, splat_word(inputs))));
    return pinned(sum + hn::WidenMulPairwiseAdd(di, odd, hn::BitCast(d16, splat_word(inputs + 2))));
  } else {
    const hn::ScalableTag<std::conditional_t<kSignedBytes, int8_t, uint8_t>> dw;
    const auto bytes = hn::BitCast(hn::ScalableTag<int8_t>(), splat_word(inputs));
    return hn::SumOfMulQuadAccumulate(di, hn::BitCast(dw, weights), bytes, sum);
  }
#endif
}

/// Adds one group of a block, times that group of each input, to dots[input][vector].
template <class Format, size_t kInputs, size_t kVectors>
HWY_INLINE void add_group(const std::byte* block, size_t group, const Rounded<Format>* inputs,
                          VI (&dots)[kInputs * kVectors]) {
  constexpr size_t kQuads = Format::kGroup / 4;
  const auto codes = [&](size_t i, size_t quad) HWY_ATTR {
    return Format::codes(Format::part(block, i % kVectors), group, quad);
  };
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (!kWide<Format>) {
    // Narrow codes leave room to add several pairwise products before widening them.
    constexpr size_t kRun = 128 >> Format::kBits;
    const hn::ScalableTag<int16_t> d16;
#pragma GCC unroll 2
    for (size_t first = 0; first < kQuads; first += kRun) {
      hn::Vec<decltype(d16)> pairs[kInputs * kVectors];
#pragma GCC unroll 8
      for (size_t quad = first; quad < first + kRun; ++quad) {
#pragma GCC unroll 16
        for (size_t i = 0; i < kInputs * kVectors; ++i) {
          const VI word = splat_word(inputs[i / kVectors].codes + 4 * quad);
          const auto products = hn::SatWidenMulPairwiseAdd(
              d16, hn::BitCast(hn::ScalableTag<uint8_t>(), codes(i, quad)),
              hn::BitCast(hn::ScalableTag<int8_t>(), word));
          pairs[i] = pinned(quad == first ? products : pairs[i] + products);
        }
      }
#pragma GCC unroll 16
      for (size_t i = 0; i < kInputs * kVectors; ++i) {
        dots[i] += hn::WidenMulPairwiseAdd(di, pairs[i], hn::Set(d16, 1));
      }
    }
    return;
  }
#endif
#pragma GCC unroll 8
  for (size_t quad = 0; quad < kQuads; ++quad) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kInputs * kVectors; ++i) {
      dots[i] = add_quad<Format>(dots[i], codes(i, quad), inputs[i / kVectors].codes + 4 * quad);
    }
  }
}

/// out[input][row] = a panel times kInputs inputs, whose groups are interleaved.
template <class Format, size_t kInputs>
HWY_NOINLINE HWY_FLATTEN void dot_tile(const std::byte* HWY_RESTRICT panel, size_t blocks,
                                       const Rounded<Format>* HWY_RESTRICT inputs,
                                       float* HWY_RESTRICT out) {
  constexpr size_t kVectors = Format::kPanel / kLanes;
  constexpr size_t kGroups = Format::kValues / Format::kGroup;
  constexpr size_t kBlockBytes = Format::kBytes * Format::kPanel;
  constexpr size_t kAhead = kBlockBytes + 4096;  // A block is not read in order.

  VF sums[kInputs * kVectors];
#pragma GCC unroll 16
  for (VF& sum : sums) sum = hn::Zero(df);
  for (; blocks > 0; --blocks, panel += kBlockBytes) {
    // Unrolled, this loop would send its prefetches in one burst, and the CPU would drop many.
    for (size_t group = 0; group < kGroups; ++group, inputs += kInputs) {
#pragma GCC unroll 32
      for (size_t byte = 0; byte < kBlockBytes / kGroups; byte += 64) {
        hwy::Prefetch(panel + kAhead + group * (kBlockBytes / kGroups) + byte);
      }
      VI dots[kInputs * kVectors];
#pragma GCC unroll 16
      for (size_t i = 0; i < kInputs * kVectors; ++i) {
        dots[i] = Format::kZero == 0 ? hn::Zero(di) : hn::Set(di, inputs[i / kVectors].bias);
      }
      add_group<Format, kInputs, kVectors>(panel, group, inputs, dots);

#pragma GCC unroll 2
      for (size_t v = 0; v < kVectors; ++v) {
        const VF scale = Format::scale(Format::part(panel, v), group);
#pragma GCC unroll 8
        for (size_t i = 0; i < kInputs; ++i) {
          VF& sum = sums[i * kVectors + v];
          sum = fma(hn::ConvertTo(df, dots[i * kVectors + v]), scale * splat(inputs[i].scale), sum);
          if constexpr (HasMinimum<Format>) {
            const VF minimum = Format::minimum(Format::part(panel, v), group);
            sum = fma(minimum, splat(inputs[i].negated_sum), sum);
          }
        }
      }
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kInputs * kVectors; ++i) store(sums[i], out + i * kLanes);
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
