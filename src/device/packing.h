#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/matmul.h"

// GGUF's blocks are of odd sizes, and a GPU wants aligned loads that its threads make side by side.
// So a quantised matrix is split into planes, each with one entry for each unit of 32 weights:
//
//     low      the codes' low 8, 4 or 0 bits. Byte i has the nibbles of the weights i and i + 16.
//     high     a word for each further bit. That of weight i is bit 8 * (i % 4) + i / 4.
//     factors  16 bits: the float16 d; or in a K type, the small integers of the unit's groups.
//     supers   in a K type, the float16 d and dmin of each 8 units.
//
// Each slice's rows are padded to whole panels of 8. A plane goes panel by panel, within a panel
// unit by unit, and within a unit row by row. A float matrix only has each row padded to 16 bytes.
namespace kvgraft::device {

/// A type of weights that a device can multiply.
struct Format {
  const char* name;   ///< ggml's.
  const char* macro;  ///< In the kernels' source.
  kernels::WeightType type;
  size_t block_values;
  size_t block_bytes;
  std::vector<size_t> halves_at;  ///< Where a block has float16s, d first.
  size_t group = 0;               ///< Weights that share a scale; 0 for floats.
  size_t low_bits = 0;
  size_t high_bits = 0;

  size_t row_bytes(size_t columns) const { return columns / block_values * block_bytes; }
};

std::span<const Format> formats();

/// Null if there is none of that name.
const Format* find_format(std::string_view name);

/// Where the planes of a packed matrix start, and its size, in bytes.
struct Planes {
  Planes(const Format& format, size_t slices, size_t rows, size_t columns);

  size_t rows;
  size_t columns;
  size_t high = 0;
  size_t factors = 0;
  size_t supers = 0;
  size_t size = 0;
};

/// Writes row `row`, counted through all slices, of the GGUF tensor at `source` to `packed`.
void pack_row(const Format& format, const std::byte* source, size_t row, const Planes& planes,
              std::byte* packed);

}  // namespace kvgraft::device
