#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

// The shapes of GGUF's weight types, in the file and once they are packed.
//
// Rows are packed into panels. A block of a panel holds the same block of each of its rows: first
// their factors, then their 32-bit words, both interleaved by row. So one vector load fetches the
// same word of many rows, and each row is computed in a lane of its own.
//
// The first words hold the scales of the block's groups. The codes follow, in
// runs of 32 weights. A run is eight quads, and a quad is four weights, one for each byte of a
// word. With b bits a code, quad q lies at bit b * q of the stream that each byte makes through b
// words.
namespace kvgraft::kernels {

/// GGUF's weight types that have tuned kernels, and all the others.
enum class WeightType {
  F32,
  F16,
  BF16,
  Q8_0,
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q2_K,
  Q3_K,
  Q4_K,
  Q5_K,
  Q6_K,
  MXFP4,
  IQ4_NL,
  IQ4_XS,
  IQ3_S,
  IQ3_XXS,
  IQ2_S,
  IQ2_XS,
  IQ2_XXS,
  IQ1_M,
  IQ1_S,
  Other
};

/// An array with `make.operator()<type>()` for each tuned type, in the order of the enum.
template <class Make>
constexpr auto for_each_type(Make make) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{make.template operator()<static_cast<WeightType>(kIndex)>()...};
  }(std::make_index_sequence<static_cast<size_t>(WeightType::Other)>());
}

/// The rows in a panel of quantised weights.
inline constexpr size_t kPanelRows = 32;

/// Numbers of `bits` bits in a block of the file. They lie in series of `length`, which begin at
/// bit `first` and then every `stride` bits.
struct BitField {
  size_t first = 0;
  size_t bits = 0;
  size_t length = 256;
  size_t stride = 0;

  uint32_t read(const std::byte* block, size_t index) const {
    const size_t at = first + index / length * stride + index % length * bits;
    auto value = std::to_integer<uint32_t>(block[at / 8]);
    if (at % 8 + bits > 8) value |= std::to_integer<uint32_t>(block[at / 8 + 1]) << 8;
    return value >> at % 8 & ((1U << bits) - 1);
  }
};

/// A type whose 256 weights a block are entries of a codebook, each of `width` small integers.
/// A group's scale is `factor * unit * (2 * its scale field + 1)`.
struct Grid {
  size_t width = 0;
  size_t file_bytes = 0;
  float unit = 0;
  /// The weights that share one sign bit. Where that is several, it is the sign of an offset.
  size_t sign_span = 1;
  BitField low;    ///< Of each entry's index.
  BitField high;   ///< The index's bits beyond 8.
  BitField signs;  ///< Where a field has 7 bits, the eighth makes their parity even.
  BitField scales;
  BitField factor = {0, 4};  ///< The four nibbles of a float16.

  constexpr size_t codebook_size() const { return size_t{256} << high.bits; }

  uint32_t index(const std::byte* block, size_t entry) const {
    return low.read(block, entry) | high.read(block, entry) << 8;
  }

  /// The sign bits of weights `8 * octet` to `8 * octet + 7`.
  uint32_t sign_bits(const std::byte* block, size_t octet) const {
    if (sign_span > 1) return 0xFF * signs.read(block, 8 * octet / sign_span);
    const uint32_t stored = signs.read(block, octet);
    return signs.bits == 8 ? stored : stored | __builtin_parity(stored) << 7;
  }

  uint16_t factor_bits(const std::byte* block) const {
    uint16_t half = 0;
    for (size_t i = 0; i < 4; ++i) half |= factor.read(block, i) << 4 * i;
    return half;
  }

  // In place of codes, the packed words hold the indices' low bytes, a plane for each higher bit,
  // and the signs. Before them is a nibble for each scale, which also takes a sign of 32 weights.
  constexpr size_t high_at(size_t bit) const { return (64 + 8 * bit) / width; }
  constexpr size_t signs_at() const { return high_at(high.bits); }
  constexpr size_t words() const { return signs_at() + 8 / sign_span; }
};

/// A block falls into groups, and each weight of a group is `scale * (code - zero) - minimum`.
struct Layout {
  size_t values = 1;
  size_t group = 0;         ///< 0 for floats.
  size_t factor_bytes = 0;  ///< Up to two 16-bit numbers, or one byte.
  size_t scale_words = 0;
  size_t stored_bits = 0;  ///< Of a code.
  int code_bits = 0;       ///< Of a code once it has been looked up in a codebook, if it is.
  int zero = 0;            ///< 0 for the types with minimums.
  Grid grid;

  constexpr bool has_minimum() const { return zero == 0; }
  constexpr size_t words() const {
    return scale_words + (grid.width != 0 ? grid.words() : values * stored_bits / 32);
  }
  constexpr size_t packed_bytes() const { return factor_bytes + 4 * words(); }
  constexpr size_t file_bytes() const { return grid.width != 0 ? grid.file_bytes : packed_bytes(); }
};

constexpr Layout grid_layout(size_t group, int code_bits, const Grid& grid) {
  return {256, group, 2, 32 / group, 0, code_bits, 1 << (code_bits - 1), grid};
}

constexpr Layout layout_of(WeightType type) {
  using enum WeightType;
  constexpr BitField kBytes = {16, 8};
  // clang-format off
  switch (type) {
    //                   values, group, factor bytes, scale words, stored bits, code bits, zero
    case Q8_0:   return {32,  32, 2, 0, 8, 8, 128};
    case Q4_0:   return {32,  32, 2, 0, 4, 4, 8};
    case Q4_1:   return {32,  32, 4, 0, 4, 4, 0};
    case Q5_0:   return {32,  32, 2, 0, 5, 5, 16};
    case Q5_1:   return {32,  32, 4, 0, 5, 5, 0};
    case Q2_K:   return {256, 16, 4, 4, 2, 2, 0};
    case Q3_K:   return {256, 16, 2, 3, 3, 3, 4};
    case Q4_K:   return {256, 32, 4, 3, 4, 4, 0};
    case Q5_K:   return {256, 32, 4, 3, 5, 5, 0};
    case Q6_K:   return {256, 16, 2, 4, 6, 6, 32};
    case MXFP4:  return {32,  32, 1, 0, 4, 5, 16};
    case IQ4_NL: return {32,  32, 2, 0, 4, 8, 128};
    case IQ4_XS: return {256, 32, 4, 1, 4, 8, 128};
    // group, code bits; width, file bytes, unit, sign span; low, high, signs, scales, factor
    case IQ3_S:   return grid_layout(32, 5, {4, 110, 1, 1,
                                             kBytes, {528, 1}, {592, 8}, {848, 4}});
    case IQ3_XXS: return grid_layout(32, 7, {4, 98, 0.25F, 1,
                                             kBytes, {}, {528, 7, 4, 32}, {556, 4, 1, 32}});
    case IQ2_S:   return grid_layout(16, 7, {8, 82, 0.125F, 1,
                                             kBytes, {528, 2}, {272, 8}, {592, 4}});
    case IQ2_XS:  return grid_layout(16, 7, {8, 74, 0.125F, 1,
                                             {16, 8, 1, 16}, {24, 1, 1, 16}, {25, 7, 1, 16},
                                             {528, 4}});
    case IQ2_XXS: return grid_layout(32, 7, {8, 66, 0.125F, 1,
                                             {16, 8, 4, 64}, {}, {48, 7, 4, 64}, {76, 4, 1, 64}});
    case IQ1_M:   return grid_layout(16, 5, {8, 56, 0.125F, 8,
                                             {0, 8}, {256, 3, 1, 4}, {259, 1, 1, 4},
                                             {384, 3, 4, 16}, {396, 4, 1, 16}});
    case IQ1_S:   return grid_layout(32, 5, {8, 50, 0.125F, 32,
                                             kBytes, {272, 3, 4, 16}, {287, 1, 1, 16},
                                             {284, 3, 1, 16}});
    case F16:
    case BF16:  return {.factor_bytes = 2};
    case F32:
    case Other: break;
  }
  // clang-format on
  return {.stored_bits = 32};
}

/// Packs `count` rows of `blocks` blocks each into a panel of `height` rows, the rest being zeros.
void pack_panel(WeightType type, const std::byte* rows, size_t count, size_t blocks, size_t height,
                std::byte* panel);

}  // namespace kvgraft::kernels
