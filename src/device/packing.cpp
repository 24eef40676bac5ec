#include "device/packing.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "device/source/arguments.h"

namespace kvgraft::device {
namespace {

using enum kernels::WeightType;

constexpr size_t kUnitsInSuper = 8;
constexpr uint32_t kEachByte = 0x01010101;

size_t padded(size_t count, size_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

size_t padded_row_bytes(const Format& format, size_t columns) {
  return padded(format.row_bytes(columns), 16);
}

/// A field of `bits` bits, from bit `shift` on, in each of four bytes.
uint32_t fields(const uint8_t* bytes, size_t shift, size_t bits) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word >> shift & ((1U << bits) - 1) * kEachByte;
}

/// The codes of the weights from `i` to `i + 3` of a block's unit, a byte each.
uint32_t four_codes(kernels::WeightType type, const uint8_t* block, size_t unit, size_t i) {
  const auto nibbles = [&](size_t at) { return fields(block + at + i % 16, i / 16 * 4, 4); };
  const auto k_nibbles = [&](size_t at) {
    return fields(block + at + unit / 2 * 32 + i, unit % 2 * 4, 4);
  };
  const auto pairs = [&](size_t at) {
    return fields(block + at + unit / 4 * 32 + i, unit % 4 * 2, 2);
  };
  switch (type) {
    case Q8_0:
      return fields(block + 2 + i, 0, 8);
    case Q4_0:
      return nibbles(2);
    case Q5_0:  // The product spreads four bits over four bytes.
      return nibbles(6) | ((block[2 + i / 8] >> i % 8 & 15) * 0x00204081U & kEachByte) << 4;
    case Q2_K:
      return pairs(16);
    case Q3_K:
      return pairs(32) | fields(block + i, unit, 1) << 2;
    case Q4_K:
      return k_nibbles(16);
    case Q5_K:
      return k_nibbles(48) | fields(block + 16 + i, unit, 1) << 4;
    default:
      return fields(block + unit / 4 * 64 + unit % 2 * 32 + i, unit / 2 % 2 * 4, 4) | pairs(128)
                                                                                          << 4;
  }
}

/// Byte `i` of a unit's entry in the plane of factors.
int factor_byte(kernels::WeightType type, const uint8_t* block, size_t unit, size_t i) {
  const size_t group = 2 * unit + i;
  switch (type) {
    case Q2_K:
      return block[group];
    case Q3_K:
      return ((block[96 + group % 8] >> group / 8 * 4 & 15) |
              (block[104 + group % 4] >> group / 4 * 2 & 3) << 4) -
             32;
    case Q4_K:
    case Q5_K: {  // The scale, and then the minimum.
      const uint8_t early = block[4 + 4 * i + unit % 4];
      return unit < 4 ? early & 63 : (block[8 + unit] >> 4 * i & 15) | early >> 6 << 4;
    }
    case Q6_K:
      return block[192 + group];
    default:
      return block[i];
  }
}

}  // namespace

std::span<const Format> formats() {
  static const std::vector<Format> kFormats = {{"f32", "F32", F32, 1, 4, {2}},
                                               {"f16", "F16", F16, 1, 2, {0}},
                                               {"bf16", "BF16", BF16, 1, 2, {0}},
                                               {"q8_0", "Q8_0", Q8_0, 32, 34, {0}, 32, 8, 0},
                                               {"q4_0", "Q4_0", Q4_0, 32, 18, {0}, 32, 4, 0},
                                               {"q5_0", "Q5_0", Q5_0, 32, 22, {0}, 32, 4, 1},
                                               {"q2_K", "Q2_K", Q2_K, 256, 84, {80, 82}, 16, 0, 2},
                                               {"q3_K", "Q3_K", Q3_K, 256, 110, {108}, 16, 0, 3},
                                               {"q4_K", "Q4_K", Q4_K, 256, 144, {0, 2}, 32, 4, 0},
                                               {"q5_K", "Q5_K", Q5_K, 256, 176, {0, 2}, 32, 4, 1},
                                               {"q6_K", "Q6_K", Q6_K, 256, 210, {208}, 16, 4, 2}};
  return kFormats;
}

const Format* find_format(std::string_view name) {
  const auto found = std::ranges::find(formats(), name, &Format::name);
  return found != formats().end() ? &*found : nullptr;
}

Planes::Planes(const Format& format, size_t slices, size_t rows, size_t columns)
    : rows(rows), columns(columns) {
  if (format.group == 0) {
    size = slices * rows * padded_row_bytes(format, columns);
    return;
  }
  const size_t units = slices * padded(rows, kPanel) * columns / kUnit;
  high = units * 4 * format.low_bits;
  factors = high + units * 4 * format.high_bits;
  supers = factors + units * 2;
  size = supers + (format.block_values > kUnit ? units / kUnitsInSuper * 4 : 0);
}

void pack_row(const Format& format, const std::byte* source, size_t row, const Planes& planes,
              std::byte* packed) {
  const size_t columns = planes.columns;
  source += row * format.row_bytes(columns);
  if (format.group == 0) {
    const std::span to(packed + row * padded_row_bytes(format, columns),
                       padded_row_bytes(format, columns));
    std::fill(std::copy_n(source, format.row_bytes(columns), to.begin()), to.end(), std::byte{});
    return;
  }
  const size_t units_in_block = format.block_values / kUnit;
  const size_t padded_row = row / planes.rows * padded(planes.rows, kPanel) + row % planes.rows;
  const size_t lane = padded_row % kPanel;
  for (size_t n = 0; n < columns / kUnit; ++n) {
    const auto* block =
        reinterpret_cast<const uint8_t*>(source) + n / units_in_block * format.block_bytes;
    const size_t unit = n % units_in_block;
    const size_t along = padded_row / kPanel * (columns / kUnit) + n;
    const size_t place = along * kPanel + lane;
    std::array<uint32_t, 8> low{};
    std::array<uint32_t, 3> high{};
    for (size_t word = 0; word < low.size(); ++word) {
      low[word] = four_codes(format.type, block, unit, 4 * word);
      for (size_t bit = 0; bit < format.high_bits; ++bit) {
        high[bit] |= (low[word] >> (format.low_bits + bit) & kEachByte) << word;
      }
    }
    for (size_t word = 0; word < 4 && format.low_bits == 4; ++word) {
      low[word] = (low[word] & 15 * kEachByte) | (low[word + 4] & 15 * kEachByte) << 4;
    }
    std::memcpy(packed + place * 4 * format.low_bits, low.data(), 4 * format.low_bits);
    std::memcpy(packed + planes.high + place * 4 * format.high_bits, high.data(),
                4 * format.high_bits);
    for (size_t i = 0; i < 2; ++i) {
      packed[planes.factors + 2 * place + i] =
          static_cast<std::byte>(factor_byte(format.type, block, unit, i));
    }
    if (units_in_block > 1 && unit == 0) {
      std::memcpy(packed + planes.supers + (along / kUnitsInSuper * kPanel + lane) * 4,
                  block + format.halves_at[0], 2 * format.halves_at.size());
    }
  }
}

}  // namespace kvgraft::device
