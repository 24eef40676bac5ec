// The steps of attention that are the same whatever lies in the lanes.

#if defined(KVGRAFT_KERNELS_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_ATTENTION_INL_H
#undef KVGRAFT_KERNELS_ATTENTION_INL_H
#else
#define KVGRAFT_KERNELS_ATTENTION_INL_H
#endif

#include <cfloat>

#include "kernels/attention_parts.h"
#include "kernels/gemm-inl.h"
#include "kernels/quantised_cache.h"
#include "kernels/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

using Float16 = hwy::float16_t;

/// The highest score of no keys. Unlike minus infinity, it can be subtracted from itself.
inline constexpr float kNoScore = -FLT_MAX;

/// The factors that bring a running sum and the sum of one more chunk to their common top score.
struct Merge {
  HWY_INLINE Merge(VF top, VF its_top) {
    const auto rises = hn::Gt(its_top, top);
    const VF lower = exp(hn::Neg(hn::Abs(its_top - top)));
    old_share = hn::IfThenElse(rises, lower, splat(1));
    new_share = hn::IfThenElse(rises, splat(1), lower);
  }
  HWY_INLINE Merge(float old_factor, float new_factor)
      : old_share(splat(old_factor)), new_share(splat(new_factor)) {}
  Merge() = default;

  HWY_INLINE VF operator()(VF sum, VF its_sum) const {
    return fma(its_sum, new_share, sum * old_share);
  }

  VF old_share;
  VF new_share;
};

/// Turns a row's output from the merged sum of all its chunks into their weighted mean.
HWY_INLINE void finish_row(const QueryRows& rows, size_t row, float top, float total) {
  float* out = rows.output(row);
  VF share = splat(1);
  if (!rows.a.sinks.empty()) {
    const Merge merge(splat(top), splat(rows.a.sinks[rows.head(row)]));
    share = merge.old_share;
    total = hn::GetLane(merge(splat(total), splat(1)));
  }
  const VF inverse = splat(total > 0 ? 1 / total : 0);
  // Adding zero erases the sign of a zero, which can depend on the keys that were masked.
  transform(
      out, rows.a.value_size, [&](VF v) HWY_ATTR { return v * share * inverse + hn::Zero(df); },
      out);
}

HWY_INLINE void cap_scores(float* scores, size_t count, float cap) {
  if (cap == 0) return;
  transform(scores, count, [cap](VF s) HWY_ATTR { return tanh(s) * splat(cap); }, scores);
}

HWY_INLINE void expand_blocks(const CacheBlock* blocks, size_t size, Float16* to) {
  const hn::Rebind<int8_t, hn::ScalableTag<float>> d8;
  const hn::Rebind<Float16, hn::ScalableTag<float>> dh;
  const hn::RebindToUnsigned<decltype(dh)> d16;
  for (const CacheBlock& block : std::span(blocks, size / CacheBlock::kValues)) {
    const VF scale = splat(hwy::F32FromF16Mem(&block.scale));
    for (size_t i = 0; i < CacheBlock::kValues; i += kLanes, to += kLanes) {
      const VF values = hn::ConvertTo(df, hn::PromoteTo(di, hn::LoadU(d8, block.quants + i)));
      hn::StoreU(hn::BitCast(d16, hn::DemoteTo(dh, values * scale)), d16,
                 reinterpret_cast<Half*>(to));
    }
  }
}

/// The keys or the values of a cache.
struct Plane {
  static Plane keys_of(const Attention& a) { return {a.keys, a.key_size, a.quantised_keys}; }
  static Plane values_of(const Attention& a) {
    return {a.values, a.value_size, a.quantised_values};
  }

  /// One head's vectors at `count` positions of a chunk, as float16 in whole runs of `run`. If they
  /// do not lie so in the cache, they are copied, and last until this thread's next call.
  HWY_INLINE Strided<const Float16> read(const QueryRows& rows, size_t first, size_t count,
                                         size_t run) const {
    const Strided<const Float16> cached{reinterpret_cast<const Float16*>(rows.cached(heads, first)),
                                        heads.position_stride};
    return !quantised && size % run == 0 ? cached : copy_of(cached, count, run);
  }

  HWY_NOINLINE Strided<const Float16> copy_of(Strided<const Float16> cached, size_t count,
                                              size_t run) const {
    thread_local Scratch scratch;
    const size_t padded = round_up(size, run);
    const Strided<Float16> copy{scratch.reserve<Float16>(count * padded), padded};
    for (size_t i = 0; i < count; ++i) {
      if (quantised) {
        expand_blocks(reinterpret_cast<const CacheBlock*>(cached[i]), size, copy[i]);
      } else {
        std::copy_n(cached[i], size, copy[i]);
      }
      std::fill(copy[i] + size, copy[i] + padded, Float16());
    }
    return copy;
  }

  size_t head_bytes() const {
    return quantised ? size / CacheBlock::kValues * sizeof(CacheBlock) : size * sizeof(Half);
  }

  /// Fetches `count` heads, from that of `rows` on, at some positions of one chunk.
  Lookahead fetch(const QueryRows& rows, size_t count, Window positions,
                  const Lookahead* then = nullptr) const {
    return {rows.cached(heads, positions.begin), positions.size(), count * head_bytes(),
            heads.position_stride * sizeof(Half), then};
  }

  const Heads<const Half>& heads;
  size_t size;
  bool quantised;
};

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
