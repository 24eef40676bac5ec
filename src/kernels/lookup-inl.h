// Takes codes out of words, and looks them up in a codebook, for all lanes at once.

#if defined(KVGRAFT_KERNELS_LOOKUP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KVGRAFT_KERNELS_LOOKUP_INL_H
#undef KVGRAFT_KERNELS_LOOKUP_INL_H
#else
#define KVGRAFT_KERNELS_LOOKUP_INL_H
#endif

#include "kernels/codebook.h"
#include "kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

HWY_INLINE VU shift_right(VU v, size_t bits) {
  return hn::ShiftRightSame(v, static_cast<int>(bits));
}

/// The bits `mask << from` of `v`, moved to `mask << to`.
HWY_INLINE VU move_bits(VU v, size_t from, uint32_t mask, size_t to = 0) {
  const VU moved =
      from >= to ? shift_right(v, from - to) : hn::ShiftLeftSame(v, static_cast<int>(to - from));
  return hn::And(moved, hn::Set(du, mask << to));
}

/// The same for `count` bits of each byte.
HWY_INLINE VU byte_bits(VU v, size_t from, size_t count, size_t to = 0) {
  return move_bits(v, from, ((1U << count) - 1) * 0x01010101U, to);
}

/// Replaces the 4-bit code in each byte by its level, plus `zero`.
HWY_INLINE VU levels_of(const Codebook& codebook, VU codes, int zero) {
#if HWY_TARGET == HWY_SCALAR
  uint32_t bytes = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const int level = codebook.levels[hn::GetLane(codes) >> shift & 0xF] + zero;
    bytes |= static_cast<uint32_t>(level) << shift;
  }
  return hn::Set(du, bytes);
#else
  const hn::ScalableTag<int8_t> d8;
  const auto table = hn::LoadDup128(d8, codebook.levels.data());
  return hn::TableLookupBytes(table + hn::Set(d8, static_cast<int8_t>(zero)), codes);
#endif
}

/// Four indices in each lane, one in each byte.
template <size_t kHighBits>
struct Indices {
  const uint32_t* low;     ///< Their low eight bits.
  VU high[kHighBits + 1];  ///< Each further bit, in the lowest bit of the bytes.
};

#if HWY_TARGET == HWY_AVX3_DL

/// One byte of each entry, by a tree of permutations that each hold 128 entries.
template <size_t kBits, size_t kHighBits>
HWY_INLINE auto permute(const uint8_t* table, const Indices<kHighBits>& indices) {
  const hn::ScalableTag<uint8_t> d;
  const auto low = hn::BitCast(d, hn::LoadU(du, indices.low));
  if constexpr (kBits == 7) {
    return hn::TwoTablesLookupLanes(d, hn::Load(d, table), hn::Load(d, table + 64),
                                    hn::IndicesFromVec(d, hn::And(low, hn::Set(d, 127))));
  } else {
    const auto is_upper =
        kBits == 8 ? hn::TestBit(low, hn::Set(d, 128))
                   : hn::TestBit(hn::BitCast(d, indices.high[std::max<size_t>(kBits, 9) - 9]),
                                 hn::Set(d, 1));
    return in_register(hn::IfThenElse(is_upper,
                                      permute<kBits - 1>(table + (1 << (kBits - 1)), indices),
                                      permute<kBits - 1>(table, indices)));
  }
}

/// Writes four vectors of `entries`, in which the high nibble of each byte is undefined.
template <size_t kHighBits>
HWY_INLINE void look_up(const Codebook& codebook, const Indices<kHighBits>& indices, VU* entries) {
  const VU first = hn::BitCast(du, permute<8 + kHighBits>(codebook.entry_bytes[0].data(), indices));
  const VU second =
      hn::BitCast(du, permute<8 + kHighBits>(codebook.entry_bytes[1].data(), indices));
  const VU even_bytes = hn::Set(du, 0x00FF00FF);
  const VU low_half = hn::Set(du, 0xFFFF);
#pragma GCC unroll 2
  for (size_t i = 0; i < 2; ++i) {
    // Entries i and i + 2, in 16 bits each.
    const VU pair = i == 0 ? hn::BitwiseIfThenElse(even_bytes, first, hn::ShiftLeft<8>(second))
                           : hn::BitwiseIfThenElse(even_bytes, hn::ShiftRight<8>(first), second);
    entries[i] = hn::BitwiseIfThenElse(low_half, pair, hn::ShiftLeft<12>(pair));
    entries[i + 2] =
        hn::BitwiseIfThenElse(low_half, hn::ShiftRight<16>(pair), hn::ShiftRight<4>(pair));
  }
}

#else

/// In the first kCount lanes, the entry whose index lies at `indices` in that lane's word. Loads
/// into all lanes, blended, are faster than a gather instruction.
template <size_t kCount, class Index>
HWY_INLINE VU gather(const uint32_t* table, const volatile Index* indices) {
  if constexpr (kCount == 1) {
    return hn::Set(du, table[*indices]);
  } else {
    const hn::ScalableTag<std::conditional_t<kCount == 2, uint32_t, uint64_t>> d;
    const auto even = hn::BitCast(d, gather<kCount / 2>(table, indices));
    const auto odd =
        hn::BitCast(d, gather<kCount / 2>(table, indices + 2 * kCount / sizeof(Index)));
    if constexpr (kCount == 16) return hn::BitCast(du, ConcatUpperLower(d, odd, even));
    return hn::BitCast(du, kCount == 8 ? hn::OddEvenBlocks(odd, even) : hn::OddEven(odd, even));
  }
}

template <size_t kHighBits>
HWY_INLINE void look_up(const Codebook& codebook, const Indices<kHighBits>& indices, VU* entries) {
  const uint32_t* table = codebook.entries.data();
  if constexpr (kHighBits == 0) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) {
      entries[i] = gather<kLanes>(table, reinterpret_cast<const uint8_t*>(indices.low) + i);
    }
  } else {
    VU high = hn::Zero(du);
#pragma GCC unroll 4
    for (size_t bit = 0; bit < kHighBits; ++bit) {
      high = hn::Or(high, byte_bits(indices.high[bit], 0, 1, bit));
    }
    const VU low = hn::LoadU(du, indices.low);
    const VU pairs[] = {hn::Or(move_bits(low, 0, 0xFF00FF), move_bits(high, 0, 0xFF00FF, 8)),
                        hn::Or(move_bits(low, 8, 0xFF00FF), move_bits(high, 8, 0xFF00FF, 8))};
    // They go through memory, since extracting lanes is slower.
    HWY_ALIGN uint16_t stored[2][2 * kLanes];
    hwy::CopyBytes<sizeof stored>(pairs, stored);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) entries[i] = gather<kLanes>(table, stored[i % 2] + i / 2);
  }
}

#endif

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
