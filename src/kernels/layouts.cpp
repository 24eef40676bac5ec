#include "kernels/layouts.h"

#include <algorithm>
#include <cstring>

namespace kvgraft::kernels {
namespace {

using enum WeightType;

constexpr uint32_t kEachByte = 0x01010101;

/// The low four bits of `bits`, one in each byte.
uint32_t spread(uint32_t bits) { return (bits & 0xF) * 0x00204081 & kEachByte; }

/// A quad of codes, from the words that follow or precede a block's factors in the file.
template <WeightType kType>
uint32_t read_quad(const uint32_t* words, size_t run, size_t quad) {
  const auto bits = [&](size_t word, size_t from, uint32_t mask) {
    return words[word] >> from & mask * kEachByte;
  };
  const auto nibbles = [&](size_t first) { return bits(first + quad % 4, quad / 4 * 4, 0xF); };
  const auto pairs = [&](size_t first) { return bits(first + run / 4 * 8 + quad, run % 4 * 2, 3); };
  switch (kType) {
    case Q8_0:
      return words[quad] ^ 0x80 * kEachByte;
    case Q5_0:
    case Q5_1:
      return nibbles(1) | spread(words[0] >> 4 * quad) << 4;
    case Q2_K:
      return pairs(4);
    case Q3_K:
      return pairs(8) | bits(quad, run, 1) << 2;
    case Q4_K:
      return bits(3 + run / 2 * 8 + quad, run % 2 * 4, 0xF);
    case Q5_K:
      return bits(11 + run / 2 * 8 + quad, run % 2 * 4, 0xF) | bits(3 + quad, run, 1) << 4;
    case Q6_K:
      return bits(run / 4 * 16 + run % 2 * 8 + quad, run / 2 % 2 * 4, 0xF) | pairs(32) << 4;
    case IQ4_XS:
      return nibbles(1 + 4 * run);
    default:
      return nibbles(0);
  }
}

/// The file stores the six-bit scales and minimums of Q4_K's last four groups in another way than
/// the first. This gives each group a byte, with its scale and the top of its minimum, and a nibble
/// of the third word for the rest.
void arrange_k_scales(uint32_t* words) {
  const uint32_t early_minimums = words[1] & 0x3F * kEachByte;
  const uint32_t late_scales = (words[2] & 0xF * kEachByte) | (words[0] >> 2 & 0x30 * kEachByte);
  uint32_t nibbles = 0;
  for (int i = 0; i < 4; ++i) {
    nibbles |= (early_minimums >> 8 * i & 0xF) << 4 * i;
    nibbles |= (words[2] >> (8 * i + 4) & 0xF) << (16 + 4 * i);
  }
  words[0] = (words[0] & 0x3F * kEachByte) | (early_minimums << 2 & 0xC0 * kEachByte);
  words[1] = late_scales | (words[1] & 0xC0 * kEachByte);
  words[2] = nibbles;
}

/// One row's block, on its way from the file to a panel.
template <WeightType kType>
class RowBlock {
 public:
  static constexpr Layout kLayout = layout_of(kType);

  explicit RowBlock(const std::byte* from) {
    if constexpr (kLayout.group == 0) {
      std::memcpy(kType == F32 ? static_cast<void*>(words) : factors, from, kLayout.file_bytes());
    } else if constexpr (kLayout.grid.width == 0) {
      read_codes(from);
    } else {
      read_grid(from);
    }
  }

  uint16_t factors[2]{};
  uint32_t words[std::max<size_t>(1, kLayout.words())]{};

 private:
  void read_codes(const std::byte* from) {
    constexpr bool kScalesLast = kType == Q3_K || kType == Q6_K;
    constexpr bool kFactorsLast = kScalesLast || kType == Q2_K;
    constexpr size_t kBits = kLayout.stored_bits;
    uint32_t source[kLayout.words()];
    std::memcpy(source, from + (kFactorsLast ? 0 : kLayout.factor_bytes), sizeof source);
    std::memcpy(factors, from + (kFactorsLast ? sizeof source : 0), kLayout.factor_bytes);
    std::copy_n(kScalesLast ? std::end(source) - kLayout.scale_words : source, kLayout.scale_words,
                words);
    if constexpr (kType == Q4_K || kType == Q5_K) arrange_k_scales(words);
    for (size_t run = 0; run < kLayout.values / 32; ++run) {
      uint32_t* stream = words + kLayout.scale_words + run * kBits;
#pragma GCC unroll 8
      for (size_t quad = 0; quad < 8; ++quad) {
        const uint32_t codes = read_quad<kType>(source, run, quad);
        const size_t at = quad * kBits;
        const size_t room = 8 - at % 8;
        const uint32_t fitting = ((1U << room) - 1) * kEachByte;
        stream[at / 8] |= (codes & fitting) << at % 8;
        if (room < kBits) stream[at / 8 + 1] |= (codes & ~fitting) >> room;
      }
    }
  }

  void read_grid(const std::byte* from) {
    static constexpr Grid kGrid = kLayout.grid;
    factors[0] = kGrid.factor_bits(from);
    for (size_t group = 0; group < 256 / kLayout.group; ++group) {
      words[group / 8] |= kGrid.scales.read(from, group) << group % 8 * 4;
    }
    uint32_t* rest = words + kLayout.scale_words;
#pragma GCC unroll 4
    for (size_t entry = 0; entry < 256 / kGrid.width; ++entry) {
      const uint32_t index = kGrid.index(from, entry);
      const size_t byte = entry % 4 * 8;
      rest[entry / 4] |= (index & 0xFF) << byte;
      for (size_t bit = 0; bit != kGrid.high.bits; ++bit) {
        const uint32_t high = index >> (8 + bit) & 1;
        rest[kGrid.high_at(bit) + entry / 32] |= high << (byte + entry / 4 % 8);
      }
    }
    for (size_t octet = 0; octet < 32; ++octet) {
      const uint32_t signs = kGrid.sign_bits(from, octet);
      if constexpr (kGrid.sign_span == 1) {
        const uint32_t quads = spread(signs) | spread(signs >> 4) << 1;
        rest[kGrid.signs_at() + octet / 4] |= quads << octet % 4 * 2;
      } else if constexpr (kGrid.sign_span == 8) {
        rest[kGrid.signs_at()] |= (signs & 1) << octet;
      } else {
        words[0] |= (signs & 1) << (octet | 3);
      }
    }
  }
};

template <WeightType kType>
void pack(const std::byte* rows, size_t count, size_t blocks, size_t height, std::byte* panel) {
  constexpr Layout kLayout = layout_of(kType);
  constexpr size_t kFactorSize = kLayout.factor_bytes == 1 ? 1 : 2;
  constexpr size_t kWords = kLayout.words();
  if (count < height) std::memset(panel, 0, blocks * kLayout.packed_bytes() * height);
  for (size_t block = 0; block < blocks; ++block, panel += kLayout.packed_bytes() * height) {
    std::byte* words = panel + kLayout.factor_bytes * height;
    for (size_t row = 0; row < count; ++row) {
      const RowBlock<kType> from(rows + (row * blocks + block) * kLayout.file_bytes());
      for (size_t i = 0; i != kLayout.factor_bytes / kFactorSize; ++i) {
        std::memcpy(panel + kFactorSize * (i * height + row), &from.factors[i], kFactorSize);
      }
#pragma GCC unroll 8
      for (size_t i = 0; i != kWords; ++i) {
        std::memcpy(words + 4 * (i * height + row), &from.words[i], 4);
      }
    }
  }
}

}  // namespace

void pack_panel(WeightType type, const std::byte* rows, size_t count, size_t blocks, size_t height,
                std::byte* panel) {
  static constexpr auto kPackers = for_each_type([]<WeightType kType> { return &pack<kType>; });
  kPackers.at(static_cast<size_t>(type))(rows, count, blocks, height, panel);
}

}  // namespace kvgraft::kernels
