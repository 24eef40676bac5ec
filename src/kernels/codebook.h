#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "kernels/layouts.h"

namespace kvgraft::kernels {

/// Writes `count` weights, which are whole blocks, as floats. Several threads may call it at once.
using Decoder = std::function<void(const std::byte* blocks, float* out, size_t count)>;

/// The integers that the codes of MXFP4 and of the IQ types stand for.
struct Codebook {
  static constexpr bool is_needed_by(WeightType type) {
    return type >= WeightType::MXFP4 && type < WeightType::Other;
  }

  /// Reads the codebook off what `decode` makes of blocks whose codes we know. So the tables are
  /// the decoder's own, and need no copy here that could differ.
  static Codebook learn(WeightType type, const Decoder& decode);

  /// `values` has one integer for each 4-bit code, or for a grid the integers of each entry.
  Codebook(WeightType type, std::span<const int8_t> values);

  /// By 4-bit code. A grid's code is a sign bit above a field of an entry.
  std::array<int8_t, 16> levels{};
  /// A grid's entries. The low nibble of byte `i` holds the field of weight `i`; in an entry of
  /// eight, fields have two bits, and that of weight `i + 4` lies above it.
  std::array<uint32_t, 2048> entries{};
  /// The same in two bytes, with the nibbles of bytes 2 and 3 moved to the top of bytes 0 and 1.
  alignas(64) std::array<std::array<uint8_t, 2048>, 2> entry_bytes{};
};

}  // namespace kvgraft::kernels
