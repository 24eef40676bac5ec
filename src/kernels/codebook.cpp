#include "kernels/codebook.h"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <vector>

namespace kvgraft::kernels {
namespace {

/// What an entry's integer becomes under a sign bit. A shared sign shifts it by an eighth, so those
/// types count in eighths.
int signed_level(const Grid& grid, int value, bool negative) {
  const int sign = negative ? -1 : 1;
  return grid.sign_span > 1 ? 8 * value + sign : sign * value;
}

/// Decodes one block that has a factor of 1, and each 4-bit code in turn.
std::vector<int8_t> learn_levels(WeightType type, const Decoder& decode) {
  const Layout layout = layout_of(type);
  std::vector<std::byte> block(layout.file_bytes());
  if (type == WeightType::MXFP4) {
    block[0] = std::byte{128};
  } else {
    block[1] = std::byte{0x3C};
  }
  const std::span codes = std::span(block).last(layout.values / 2);
  for (size_t code = 0; code < 16; ++code) codes[code] = static_cast<std::byte>(code);
  std::vector<float> weights(layout.values);
  decode(block.data(), weights.data(), weights.size());

  const float scale = type == WeightType::IQ4_XS ? -32 : 1;  // What a scale field of 0 means.
  std::vector<int8_t> values(16);
  for (size_t code = 0; code < 16; ++code)
    values[code] = static_cast<int8_t>(weights[code] / scale);
  return values;
}

/// Decodes random blocks until each entry has turned up.
std::vector<int8_t> learn_grid(const Layout& layout, const Decoder& decode) {
  const Grid& grid = layout.grid;
  std::vector<int8_t> values(grid.codebook_size() * grid.width);
  std::vector<bool> known(grid.codebook_size());
  std::vector<std::byte> block(grid.file_bytes);
  std::array<float, 256> weights{};
  std::minstd_rand random;
  for (size_t missing = known.size(); missing > 0;) {
    for (std::byte& byte : block) byte = static_cast<std::byte>(random() >> 8);
    const float factor = hwy::F32FromF16(hwy::float16_t::FromBits(grid.factor_bits(block.data())));
    if (!std::isnormal(factor)) continue;
    decode(block.data(), weights.data(), weights.size());
    for (size_t first = 0; first < weights.size(); first += grid.width) {
      const size_t index = grid.index(block.data(), first / grid.width);
      if (known[index]) continue;
      known[index] = true;
      --missing;
      const auto odd = 2 * grid.scales.read(block.data(), first / layout.group) + 1;
      for (size_t i = 0; i < grid.width; ++i) {
        const float level = weights[first + i] / (factor * grid.unit * static_cast<float>(odd));
        const float value = grid.sign_span > 1 ? level / 8 : std::abs(level);
        values[index * grid.width + i] = static_cast<int8_t>(std::lround(value));
      }
    }
  }
  return values;
}

}  // namespace

Codebook Codebook::learn(WeightType type, const Decoder& decode) {
  const Layout layout = layout_of(type);
  return {type, layout.grid.width != 0 ? learn_grid(layout, decode) : learn_levels(type, decode)};
}

Codebook::Codebook(WeightType type, std::span<const int8_t> values) {
  const Grid grid = layout_of(type).grid;
  if (grid.width == 0) {
    std::ranges::copy(values.first(levels.size()), levels.begin());
    return;
  }
  uint32_t field = 0;
  for (const int8_t value : std::set(values.begin(), values.end())) {
    levels.at(field) = static_cast<int8_t>(signed_level(grid, value, false));
    levels.at(field + 8) = static_cast<int8_t>(signed_level(grid, value, true));
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t weight = i % grid.width;
      if (values[i] == value) entries[i / grid.width] |= field << (weight % 4 * 8 + weight / 4 * 2);
    }
    ++field;
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    const uint32_t folded = entries[i] | entries[i] >> 12;
    entry_bytes[0][i] = static_cast<uint8_t>(folded);
    entry_bytes[1][i] = static_cast<uint8_t>(folded >> 8);
  }
}

}  // namespace kvgraft::kernels
