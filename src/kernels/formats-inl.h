// Reads one group of each quantised type into bytes and factors. This is all that a type needs:
// the products in dot-inl.h are the same for all. layouts.h says how the blocks lie in memory.

#if defined(KVGRAFT_KERNELS_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_FORMATS_INL_H
#undef KVGRAFT_KERNELS_FORMATS_INL_H
#else
#define KVGRAFT_KERNELS_FORMATS_INL_H
#endif

#include "kernels/dot-inl.h"
#include "kernels/lookup-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

using enum WeightType;

HWY_INLINE VF to_float(VU v, int less = 0) {
  return hn::ConvertTo(df, hn::BitCast(di, v) - hn::Set(di, less));
}

/// What the target's codes are too high by.
template <WeightType kType>
inline constexpr int kZero =
    kSignedBytes && layout_of(kType).code_bits == 8 ? 0 : layout_of(kType).zero;

/// Reads a run of 32 weights, in each of a vector of rows.
template <WeightType kType>
class Run {
 public:
  Run() = default;

  HWY_INLINE Run(const std::byte* block, size_t first_row, size_t run, const Codebook* codebook)
      : block_(block), row_(first_row), run_(run), codebook_(codebook) {
    if constexpr (kGrid.width != 0) look_up_entries();
  }

  /// The byte codes of four weights.
  HWY_INLINE VU quad(size_t index) const {
    VU codes;
    if constexpr (kGrid.width == 0) {
      codes = stored_codes(index);
    } else if constexpr (kGrid.width == 4) {
      codes = hn::Or(byte_bits(entries_[index], 0, 3), sign_bits(index));
    } else {
      codes = hn::Or(byte_bits(entries_[index / 2], index % 2 * 2, 2), sign_bits(index));
    }
    if (kType == Q8_0 && kSignedBytes) return hn::Xor(codes, hn::Set(du, 0x80808080));
    return Codebook::is_needed_by(kType) ? levels_of(*codebook_, codes, kZero<kType>) : codes;
  }

  /// The scale of the run's first or second group if `which` is 0, and otherwise its minimum.
  HWY_INLINE VF factor(size_t part, size_t which) const {
    const size_t group = run_ * (32 / kLayout.group) + part;
    const size_t byte = group % 4 * 8;
    if constexpr (kGrid.width != 0) {
      const VU scale = move_bits(word(group / 8), group % 8 * 4, (1U << kGrid.scales.bits) - 1);
      return half(0) * fma(to_float(scale), splat(2 * kGrid.unit), splat(kGrid.unit));
    } else if constexpr (kType == Q2_K) {  // NOLINT(bugprone-branch-clone): they differ.
      return half(which) * to_float(move_bits(word(group / 4), byte + 4 * which, 0xF));
    } else if constexpr (kType == Q3_K) {
      const VU low = move_bits(word(group % 8 / 4), byte + group / 8 * 4, 0xF);
      const VU high = move_bits(word(2), byte + group / 4 * 2, 3);
      return half(0) * to_float(hn::Or(low, hn::ShiftLeft<4>(high)), 32);
    } else if constexpr (kType == Q4_K || kType == Q5_K) {
      const VU low = move_bits(word(2), 4 * group, 0xF);
      const VU both = shift_right(word(group / 4), byte);
      return half(which) * to_float(which == 0 ? move_bits(both, 0, 0x3F)
                                               : hn::Or(low, move_bits(both, 2, 0x30)));
    } else if constexpr (kType == Q6_K) {
      const VU top = hn::ShiftLeftSame(word(group / 4), static_cast<int>(24 - byte));
      return half(0) * hn::ConvertTo(df, hn::ShiftRight<24>(hn::BitCast(di, top)));
    } else if constexpr (kType == IQ4_XS) {
      const VU low = move_bits(word(0), 4 * group, 0xF);
      const VU high = move_bits(raw<uint16_t>(1), 2 * group, 3);
      return half(0) * to_float(hn::Or(low, hn::ShiftLeft<4>(high)), 32);
    } else if constexpr (kType == MXFP4) {
      return hn::BitCast(df, hn::ShiftLeft<23>(raw<uint8_t>(0))) * splat(0.5F);
    } else {
      return which == 0 ? half(0) : hn::Neg(half(1));
    }
  }

 private:
  static constexpr Layout kLayout = layout_of(kType);
  static constexpr Grid kGrid = kLayout.grid;
  static constexpr size_t kEntries = kGrid.width != 0 ? 32 / kGrid.width : 1;

  HWY_INLINE const uint32_t* address(size_t word) const {
    const std::byte* words = block_ + kLayout.factor_bytes * kPanelRows;
    return reinterpret_cast<const uint32_t*>(words) + word * kPanelRows + row_;
  }

  HWY_INLINE VU word(size_t index) const { return hn::LoadU(du, address(index)); }
  HWY_INLINE VU code_word(size_t index) const { return word(kLayout.scale_words + index); }

  HWY_INLINE VF half(size_t index) const {
    return load(reinterpret_cast<const hwy::float16_t*>(block_) + index * kPanelRows + row_);
  }

  /// A factor that is no float16, but bits.
  template <class T>
  HWY_INLINE VU raw(size_t index) const {
    const T* from = reinterpret_cast<const T*>(block_) + index * kPanelRows + row_;
    return hn::PromoteTo(du, hn::LoadU(hn::Rebind<T, hn::ScalableTag<uint32_t>>(), from));
  }

  HWY_INLINE VU stored_codes(size_t quad) const {
    constexpr size_t kBits = kLayout.stored_bits;
    const size_t index = run_ * kBits + quad * kBits / 8;
    const size_t from = quad * kBits % 8;
    const size_t fitting = std::min(kBits, 8 - from);
    const VU low = byte_bits(code_word(index), from, fitting);
    if (fitting == kBits) return low;
    return hn::Or(low, byte_bits(code_word(index + 1), 0, kBits - fitting, fitting));
  }

  HWY_INLINE void look_up_entries() {
#pragma GCC unroll 2
    for (size_t first = 0; first < kEntries; first += 4) {
      const size_t four = (run_ * kEntries + first) / 4;
      Indices<kGrid.high.bits> indices{address(kLayout.scale_words + four)};
#pragma GCC unroll 4
      for (size_t bit = 0; bit != kGrid.high.bits; ++bit) {
        indices.high[bit] = shift_right(code_word(kGrid.high_at(bit) + four / 8), four % 8);
      }
      look_up(*codebook_, indices, entries_ + first);
    }
  }

  /// In bit 3 of each byte.
  HWY_INLINE VU sign_bits(size_t quad) const {
    if (kGrid.sign_span == 1) return byte_bits(code_word(kGrid.signs_at() + run_), quad, 1, 3);
    const bool by_octet = kGrid.sign_span == 8;
    const VU nibble = shift_right(by_octet ? code_word(kGrid.signs_at()) : word(0), 4 * run_);
    const VU top = hn::ShiftLeftSame(nibble, static_cast<int>(by_octet ? 31 - quad / 2 : 28));
    return byte_bits(hn::BitCast(du, hn::BroadcastSignBit(hn::BitCast(di, top))), 3, 1, 3);
  }

  const std::byte* block_;
  size_t row_;
  size_t run_;
  const Codebook* codebook_;
  VU entries_[kEntries];
};

/// One group of a run, read from the packed weights as it is used.
template <WeightType kType, Method kHow>
struct PackedGroup {
  HWY_INLINE VU codes(size_t step) const {
    const size_t first = part * (layout_of(kType).group / 4);
    return step_codes<kHow>(step, [&](size_t i) HWY_ATTR { return run->quad(first + i); });
  }
  HWY_INLINE VF factor(size_t which) const { return run->factor(part, which); }

  const Run<kType>* run;
  size_t part;
};

/// A group that has been read once, to be used many times. Many types share this form.
template <Method kHow>
class UnpackedGroup {
 public:
  template <WeightType kType>
  HWY_INLINE void set(const PackedGroup<kType, kHow>& from) {
#pragma GCC unroll 16
    for (size_t step = 0; step < kSteps; ++step) codes_[step] = from.codes(step);
    factors_[0] = from.factor(0);
    if constexpr (kHow.has_minimum) factors_[1] = from.factor(1);
  }

  HWY_INLINE VU codes(size_t step) const { return codes_[step]; }
  HWY_INLINE VF factor(size_t which) const { return factors_[kHow.has_minimum ? which : 0]; }

 private:
  static constexpr size_t kSteps = kHow.steps();

  VU codes_[kSteps];
  VF factors_[kHow.has_minimum ? 2 : 1];
};

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
