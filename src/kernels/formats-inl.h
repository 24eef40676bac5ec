// GGUF's weight formats, as the matrix product reads them.
//
// Rows are packed into panels, one row to a lane. A block of a panel holds its rows' blocks with
// their 32-bit words interleaved, then their 16-bit scales if the format has one apart. So a panel
// is exactly as large as its rows, and one load fetches the same word of every row.

#if defined(KVGRAFT_KERNELS_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_FORMATS_INL_H
#undef KVGRAFT_KERNELS_FORMATS_INL_H
#else
#define KVGRAFT_KERNELS_FORMATS_INL_H
#endif

#include <cstring>

#include "kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

/// Whether the target multiplies bytes only in pairs and with saturation (x86 without VNNI).
inline constexpr bool kPairwiseBytes = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
/// Whether its byte products take signed weights (Arm) rather than unsigned ones.
inline constexpr bool kSignedBytes = (HWY_TARGET & HWY_ALL_NEON) != 0;
/// Whether it has 32 vector registers, and so room for a larger tile.
inline constexpr bool kManyRegisters = HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_SCALAR;

/// The shape of a block: `kValues` weights in `kWords` words, and a half word at byte `kHalfAt`.
template <size_t kValuesIn, size_t kWordsIn, int kHalfAtIn = -1,
          size_t kVectors = kManyRegisters ? 2 : 1>
struct Layout {
  static constexpr size_t kValues = kValuesIn;
  static constexpr size_t kWords = kWordsIn;
  static constexpr int kHalfAt = kHalfAtIn;
  static constexpr size_t kBytes = 4 * kWords + (kHalfAt < 0 ? 0 : 2);
  static constexpr size_t kPanel = kVectors * kLanes;

  /// The part of a panel's block that belongs to one vector of rows.
  template <class Byte>
  static HWY_INLINE Byte* part(Byte* block, size_t vector) {
    return block + vector * kLanes * kBytes;
  }

  /// A format may rearrange the bits of a word as it is packed.
  static uint32_t arrange(size_t /*index*/, uint32_t word) { return word; }

  static HWY_INLINE VU word(const std::byte* block, size_t index) {
    return hn::LoadU(du, reinterpret_cast<const uint32_t*>(block) + index * kLanes);
  }

  /// The bits `mask << from` of each byte of a word, moved to `mask << to`.
  static HWY_INLINE VU bits(const std::byte* block, size_t index, size_t from, uint32_t mask,
                            size_t to = 0) {
    const VU all = word(block, index);
    const VU moved = from >= to ? hn::ShiftRightSame(all, static_cast<int>(from - to))
                                : hn::ShiftLeftSame(all, static_cast<int>(to - from));
    return hn::And(moved, hn::Set(du, (mask << to) * 0x01010101U));
  }

  static HWY_INLINE VF half(const std::byte* block) {
    return load(reinterpret_cast<const hwy::float16_t*>(block + 4 * kWords * kLanes));
  }
};

template <class T>
struct Floats : Layout<1, sizeof(T) / 4, sizeof(T) == 2 ? 0 : -1, kStrip / kLanes> {
  using Value = T;
};

// A quantised block is cut into groups of kGroup weights, each weight being
//   scale(group) * (code - kZero) - minimum(group).
// `codes` gives four codes of kBits bits for each row: those from `4 * quad` on in the group.

struct Q8_0 : Layout<32, 8, 0, 2> {
  static constexpr size_t kGroup = 32;
  static constexpr int kBits = 8;
  static constexpr int kZero = kSignedBytes ? 0 : 128;

  // Pairwise targets split a word into its even and its odd bytes, so neighbours go two apart.
  static uint32_t arrange(size_t /*index*/, uint32_t word) {
    if (kPairwiseBytes) word = (word & 0xFF0000FF) | (word & 0xFF00) << 8 | (word >> 8 & 0xFF00);
    return word ^ (kZero * 0x01010101U);
  }
  static HWY_INLINE VU codes(const std::byte* block, size_t /*group*/, size_t quad) {
    return word(block, quad);
  }
  static HWY_INLINE VF scale(const std::byte* block, size_t /*group*/) { return half(block); }
};

struct Q4_0 : Layout<32, 4, 0> {
  static constexpr size_t kGroup = 32;
  static constexpr int kBits = 4;
  static constexpr int kZero = 8;

  static HWY_INLINE VU codes(const std::byte* block, size_t /*group*/, size_t quad) {
    return bits(block, quad % 4, quad / 4 * 4, 0xF);
  }
  static HWY_INLINE VF scale(const std::byte* block, size_t /*group*/) { return half(block); }
};

/// Word 0 holds the fifth bits, and the rest are as in Q4_0.
struct Q5_0 : Layout<32, 5, 0> {
  static constexpr size_t kGroup = 32;
  static constexpr int kBits = 5;
  static constexpr int kZero = 16;

  // Moves the fifth bit of each weight into the byte that the weight has in its quad.
  static uint32_t arrange(size_t index, uint32_t word) {
    if (index != 0) return word;
    uint32_t spread = 0;
    for (int quad = 0; quad < 8; ++quad) {
      spread |= ((word >> 4 * quad & 0xF) * 0x00204081U & 0x01010101U) << quad;
    }
    return spread;
  }
  static HWY_INLINE VU codes(const std::byte* block, size_t /*group*/, size_t quad) {
    return hn::Or(bits(block, 1 + quad % 4, quad / 4 * 4, 0xF), bits(block, 0, quad, 1, 4));
  }
  static HWY_INLINE VF scale(const std::byte* block, size_t /*group*/) { return half(block); }
};

/// Q4_K and Q5_K. Word 0 holds two float16 factors, and words 1 to 3 a six-bit scale and minimum
/// for each group. Q5_K's fifth bits follow, and then the nibbles.
template <int kBitsIn>
struct KQuant : Layout<256, kBitsIn == 4 ? 36 : 44> {
  static constexpr size_t kGroup = 32;
  static constexpr int kBits = kBitsIn;
  static constexpr int kZero = 0;

  static HWY_INLINE VU codes(const std::byte* block, size_t group, size_t quad) {
    const size_t nibbles = KQuant::kWords - 32 + group / 2 * 8;
    const VU low = KQuant::bits(block, nibbles + quad, group % 2 * 4, 0xF);
    if (kBits == 4) return low;
    return hn::Or(low, KQuant::bits(block, 4 + quad, group, 1, 4));
  }
  static HWY_INLINE VF scale(const std::byte* block, size_t group) {
    return factor(block, group, 0);
  }
  static HWY_INLINE VF minimum(const std::byte* block, size_t group) {
    return factor(block, group, 1);
  }

 private:
  static HWY_INLINE VU field(const std::byte* block, size_t index, size_t shift, uint32_t mask) {
    const VU shifted = hn::ShiftRightSame(KQuant::word(block, index), static_cast<int>(shift));
    return hn::And(shifted, hn::Set(du, mask));
  }

  static HWY_INLINE VF factor(const std::byte* block, size_t group, size_t which) {
    const size_t byte = group % 4 * 8;
    const VU small = group < 4 ? field(block, 1 + which, byte, 0x3F)
                               : hn::Or(field(block, 3, byte + 4 * which, 0xF),
                                        field(block, 1 + which, byte + 2, 0x30));
    const VU bits = field(block, 0, 16 * which, 0xFFFF);
    const hn::Rebind<uint16_t, hn::ScalableTag<float>> d16;
    const hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> dh;
    const VF large = hn::PromoteTo(df, hn::BitCast(dh, hn::TruncateTo(d16, bits)));
    return hn::Mul(large, hn::ConvertTo(df, hn::BitCast(di, small)));
  }
};

/// 32 words of nibbles, 16 of upper bit pairs, and 4 of signed byte scales.
struct Q6_K : Layout<256, 52, 208> {
  static constexpr size_t kGroup = 16;
  static constexpr int kBits = 6;
  static constexpr int kZero = 32;

  static HWY_INLINE VU codes(const std::byte* block, size_t group, size_t quad) {
    const size_t side = group / 8;
    const VU low = bits(block, side * 16 + group % 4 * 4 + quad, group % 8 / 4 * 4, 0xF);
    const VU high = bits(block, 32 + side * 8 + group % 2 * 4 + quad, group % 8 / 2 * 2, 3, 4);
    return hn::Or(low, high);
  }
  static HWY_INLINE VF scale(const std::byte* block, size_t group) {
    const VU top =
        hn::ShiftLeftSame(word(block, 48 + group / 4), static_cast<int>(24 - group % 4 * 8));
    return hn::Mul(half(block), hn::ConvertTo(df, hn::ShiftRight<24>(hn::BitCast(di, top))));
  }
};

/// Packs `count` rows of `blocks` blocks each into one panel. Missing rows become zeros.
template <class Format>
void pack_panel(const std::byte* rows, size_t count, size_t blocks, std::byte* panel) {
  constexpr size_t kWordsAt = Format::kHalfAt == 0 ? 2 : 0;
  if (count < Format::kPanel) std::memset(panel, 0, blocks * Format::kBytes * Format::kPanel);
  for (size_t block = 0; block < blocks; ++block, panel += Format::kBytes * Format::kPanel) {
    for (size_t row = 0; row < count; ++row) {
      const std::byte* from = rows + (row * blocks + block) * Format::kBytes;
      std::byte* to = Format::part(panel, row / kLanes);
#pragma GCC unroll 8
      for (size_t index = 0; index != Format::kWords; ++index) {
        uint32_t word = 0;
        std::memcpy(&word, from + kWordsAt + 4 * index, 4);
        word = Format::arrange(index, word);
        std::memcpy(to + 4 * (index * kLanes + row % kLanes), &word, 4);
      }
      if constexpr (Format::kHalfAt >= 0) {
        std::memcpy(to + 4 * Format::kWords * kLanes + 2 * (row % kLanes), from + Format::kHalfAt,
                    2);
      }
    }
  }
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
