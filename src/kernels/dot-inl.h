// Groups of quantised weights times inputs rounded to bytes.
//
// A group's dot product is an integer, and so the same whichever instructions compute it. Groups
// are then scaled and added in index order, each output in a lane of its own.

#if defined(KVGRAFT_KERNELS_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_DOT_INL_H
#undef KVGRAFT_KERNELS_DOT_INL_H
#else
#define KVGRAFT_KERNELS_DOT_INL_H
#endif

#include <cstring>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

/// Whether the target's byte products take signed weights (Arm) rather than unsigned ones.
inline constexpr bool kSignedBytes = (HWY_TARGET & HWY_ALL_NEON) != 0;

/// How the target multiplies the codes of a group.
struct Method {
  size_t group;
  bool has_minimum;
  bool quad_dots;     ///< With the instruction of quad_dots.h.
  bool wide = false;  ///< As 16-bit numbers, since eight bits would saturate a pairwise product.
  size_t chain = 0;   ///< Pairwise products that fit into a 16-bit sum; 0 where none is needed.

  constexpr Method(size_t group, int code_bits, bool has_minimum, bool quad_dots)
      : group(group), has_minimum(has_minimum), quad_dots(quad_dots) {
    if (!is_pairwise()) return;
    wide = code_bits == 8;
    chain = std::min<size_t>(group / 4, 128 >> code_bits);
  }

  /// Without VNNI, x86 multiplies bytes only in pairs and with saturation.
  constexpr bool is_pairwise() const {
    return !quad_dots && !kSignedBytes && HWY_TARGET != HWY_SCALAR;
  }

  /// A step multiplies one 32-bit word of codes by one of inputs.
  constexpr size_t steps() const { return group / (wide ? 2 : 4); }
};

/// The word of codes for a step, from `quad(index)`, which gives four byte codes of each row.
template <Method kHow, class Quad>
HWY_INLINE VU step_codes(size_t step, const Quad& quad) {
  if constexpr (kHow.wide) {
    const hn::ScalableTag<uint16_t> d16;
    const auto pairs = hn::BitCast(d16, quad(step / 2));
    return hn::BitCast(
        du, step % 2 == 0 ? hn::And(pairs, hn::Set(d16, 0xFF)) : hn::ShiftRight<8>(pairs));
  } else {
    return quad(step);
  }
}

/// The inputs that meet one group of weights, as `scale * code`.
template <Method kHow>
struct Rounded {
  using Code = std::conditional_t<kHow.wide, int16_t, int8_t>;

  /// The codes of one step, in every lane.
  HWY_INLINE VI word(size_t step) const {
    int32_t bits = 0;
    std::memcpy(&bits, codes + step * 4 / sizeof(Code), sizeof bits);
    return hn::Set(di, bits);
  }

  Code codes[kHow.group];
  float scale;
  union {
    int32_t bias;       ///< What takes the weights' zero out of the dot product.
    float negated_sum;  ///< Of the inputs, for weights with minimums.
  };
};

/// A vector with `op` over all lanes of `vectors[i]` in lane i. The order must not matter to `op`.
template <size_t kHalf = kLanes / 2, class V, class Op>
HWY_INLINE V reduce_each(V (&vectors)[kLanes], [[maybe_unused]] const Op& op) {
  if constexpr (kHalf == 0) {
    return vectors[0];
  } else {
    const hn::DFromV<V> d;
#pragma GCC unroll 8
    for (size_t i = 0; i < kHalf; ++i) {
      vectors[i] = op(InterleaveWholeLower(d, vectors[i], vectors[i + kHalf]),
                      InterleaveWholeUpper(d, vectors[i], vectors[i + kHalf]));
    }
    return reduce_each<kHalf / 2>(vectors, op);
  }
}

/// Rounds up to kLanes groups of `x` into every `stride`th of `out`, for weights whose codes are
/// `zero` too high. Each group has a lane for its factors.
template <Method kHow>
HWY_INLINE void round_groups(const float* x, size_t count, int zero, Rounded<kHow>* out,
                             size_t stride) {
  VF tops[kLanes];
#pragma GCC unroll 16
  for (size_t g = 0; g < kLanes; ++g) {
    tops[g] = hn::Zero(df);
    if (g >= count) continue;
#pragma GCC unroll 8
    for (size_t i = 0; i < kHow.group; i += kLanes) {
      tops[g] = hn::Max(tops[g], hn::Abs(load(x + g * kHow.group + i)));
    }
  }
  const VF largest = reduce_each(tops, [](VF a, VF b) HWY_ATTR { return hn::Max(a, b); });
  HWY_ALIGN float inverses[kLanes];
  store(hn::IfThenElseZero(hn::Gt(largest, splat(1e-30F)), splat(127) / largest), inverses);

  using Bits = std::make_unsigned_t<typename Rounded<kHow>::Code>;
  const hn::Rebind<Bits, hn::ScalableTag<int32_t>> dc;
  VI sums[kLanes];
#pragma GCC unroll 16
  for (size_t g = 0; g < kLanes; ++g) {
    sums[g] = hn::Zero(di);
    if (g >= count) continue;
#pragma GCC unroll 8
    for (size_t i = 0; i < kHow.group; i += kLanes) {
      __builtin_prefetch(x + (kLanes + g) * kHow.group + i);
      VI codes = hn::NearestInt(load(x + g * kHow.group + i) * splat(inverses[g]));
      // Wide weights come as the even bytes of a word, and then the odd ones.
      if constexpr (kHow.wide) codes = hn::Per4LaneBlockShuffle<3, 1, 2, 0>(codes);
      hn::StoreU(hn::TruncateTo(dc, hn::BitCast(du, codes)), dc,
                 reinterpret_cast<Bits*>(out[g * stride].codes) + i);
      sums[g] += codes;
    }
  }
  const VI sum = reduce_each(sums, [](VI a, VI b) HWY_ATTR { return a + b; });
  const VF scale = largest / splat(127);
  HWY_ALIGN float factors[2][kLanes];
  store(scale, factors[0]);
  store(kHow.has_minimum ? hn::Neg(scale) * hn::ConvertTo(df, sum)
                         : hn::BitCast(df, sum * hn::Set(di, -zero)),
        factors[1]);
  for (size_t g = 0; g < count; ++g) {
    out[g * stride].scale = factors[0][g];
    std::memcpy(&out[g * stride].bias, &factors[1][g], sizeof(float));
  }
}

/// In assembly, since the compiler offers it only to a target that Highway does not have.
HWY_INLINE VI add_quad_dots(VI sum, [[maybe_unused]] VU weights, [[maybe_unused]] VI inputs) {
#if HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(weights.raw), "x"(inputs.raw));
#elif HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX3_DL
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(inputs.raw));
#elif HWY_TARGET != HWY_SCALAR && defined(__ARM_FEATURE_DOTPROD)
  sum.raw = vdotq_s32(sum.raw, vreinterpretq_s8_u32(weights.raw), vreinterpretq_s8_s32(inputs.raw));
#elif HWY_TARGET != HWY_SCALAR
  asm(".arch armv8.2-a+crypto+fp16+rcpc+dotprod\nsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(weights.raw), "w"(inputs.raw));
#endif
  return sum;
}

/// Adds the products of one step to `sum`: two 16-bit sums a lane in a chain, and otherwise one.
template <Method kHow>
HWY_INLINE VI add_step(VI sum, VU weights, VI inputs) {
#if HWY_TARGET == HWY_SCALAR
  int32_t total = hn::GetLane(sum);
  for (int shift = 0; shift < 32; shift += 8) {
    total += static_cast<uint8_t>(hn::GetLane(weights) >> shift) *
             static_cast<int8_t>(hn::GetLane(inputs) >> shift);
  }
  return hn::Set(di, total);
#else
  const hn::ScalableTag<int16_t> d16;
  const auto bytes = hn::BitCast(hn::ScalableTag<int8_t>(), inputs);
  if constexpr (kHow.quad_dots) {
    return add_quad_dots(sum, weights, inputs);
  } else if constexpr (kHow.wide) {
    return sum + hn::WidenMulPairwiseAdd(di, hn::BitCast(d16, weights), hn::BitCast(d16, inputs));
  } else if constexpr (kHow.chain != 0) {
    const auto codes = hn::BitCast(hn::ScalableTag<uint8_t>(), weights);
    const auto pairs = hn::SatWidenMulPairwiseAdd(d16, codes, bytes);
    return hn::BitCast(di, hn::BitCast(d16, sum) + pairs);
  } else {
    const auto codes = hn::BitCast(hn::ScalableTag<int8_t>(), weights);
    return hn::SumOfMulQuadAccumulate(di, codes, bytes, sum);
  }
#endif
}

/// Adds the products of kVectors groups and kInputs inputs to sums[input][vector]. A group gives
/// `codes(step)`, and `factor(0)` and `factor(1)`, which are its scale and minimum.
template <size_t kInputs, size_t kVectors, Method kHow, class Group>
HWY_INLINE void add_groups(const Group* groups, const Rounded<kHow>* inputs, VF* sums) {
  constexpr size_t kSums = kInputs * kVectors;
  constexpr size_t kSteps = kHow.steps();
  constexpr size_t kChain = kHow.chain != 0 ? kHow.chain : kSteps;
  const auto bias = [&](size_t i) HWY_ATTR {
    return kHow.has_minimum ? hn::Zero(di) : hn::Set(di, inputs[i / kVectors].bias);
  };
  VI dots[kSums];
#pragma GCC unroll 8
  for (size_t first = 0; first < kSteps; first += kChain) {
    VI parts[kSums];
#pragma GCC unroll 16
    for (size_t i = 0; i < kSums; ++i) parts[i] = kHow.chain != 0 ? hn::Zero(di) : bias(i);
#pragma GCC unroll 16
    for (size_t step = first; step < first + kChain; ++step) {
      VU codes[kVectors];
#pragma GCC unroll 2
      for (size_t v = 0; v < kVectors; ++v) codes[v] = groups[v].codes(step);
#pragma GCC unroll 16
      for (size_t i = 0; i < kSums; ++i) {
        const VI word = inputs[i / kVectors].word(step);
        parts[i] = in_register(add_step<kHow>(parts[i], codes[i % kVectors], word));
      }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kSums; ++i) {
      if constexpr (kHow.chain != 0) {
        const hn::ScalableTag<int16_t> d16;
        const VI widened = hn::WidenMulPairwiseAdd(di, hn::BitCast(d16, parts[i]), hn::Set(d16, 1));
        dots[i] = in_register(widened + (first == 0 ? bias(i) : dots[i]));
      } else {
        dots[i] = parts[i];
      }
    }
  }
#pragma GCC unroll 2
  for (size_t v = 0; v < kVectors; ++v) {
    const VF scale = groups[v].factor(0);
    const VF minimum = kHow.has_minimum ? groups[v].factor(1) : hn::Zero(df);
#pragma GCC unroll 8
    for (size_t i = 0; i < kInputs; ++i) {
      VF& sum = sums[i * kVectors + v];
      sum = fma(hn::ConvertTo(df, dots[i * kVectors + v]), scale * splat(inputs[i].scale), sum);
      if constexpr (kHow.has_minimum) sum = fma(minimum, splat(inputs[i].negated_sum), sum);
    }
  }
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
