#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "kernels/attention.h"
#include "kernels/matmul.h"
#include "kernels/noise.h"
#include "kernels/scratch.h"

// Random inputs for the kernels, the same on every platform. This needs the kernels alone, so
// that it can be cross-compiled.
namespace kvgraft::test {

using kernels::hash_of;
using kernels::Noise;

struct WeightFormat {
  const char* name;
  kernels::WeightType type;
  std::vector<size_t> halves_at;  ///< Places in a block that must hold a finite float16.
  std::vector<int8_t> levels;     ///< What the entries of its codebook are drawn from.

  size_t block_values() const { return kernels::layout_of(type).values; }
  size_t block_bytes() const { return kernels::layout_of(type).file_bytes(); }
};

inline const std::vector<WeightFormat>& weight_formats() {
  using enum kernels::WeightType;
  // A modest float16 is a modest bfloat16 too, and the upper half of a modest float. IQ1_M keeps
  // the top of its factor where a float16 at 54 has its own. The levels span each type's range.
  static const std::vector<int8_t> kWide = {-127, -90, -33, -1, 2, 45, 101, 127};
  static const std::vector<int8_t> kIq2 = {3, 20, 63};
  static const std::vector<WeightFormat> kFormats = {
      {"f32", F32, {2}},
      {"f16", F16, {0}},
      {"bf16", BF16, {0}},
      {"q8_0", Q8_0, {0}},
      {"q4_0", Q4_0, {0}},
      {"q4_1", Q4_1, {0, 2}},
      {"q5_0", Q5_0, {0}},
      {"q5_1", Q5_1, {0, 2}},
      {"q2_K", Q2_K, {80, 82}},
      {"q3_K", Q3_K, {108}},
      {"q4_K", Q4_K, {0, 2}},
      {"q5_K", Q5_K, {0, 2}},
      {"q6_K", Q6_K, {208}},
      {"mxfp4", MXFP4, {}, {-15, -7, -2, 0, 1, 4, 9, 15}},
      {"iq4_nl", IQ4_NL, {0}, kWide},
      {"iq4_xs", IQ4_XS, {0}, kWide},
      {"iq3_s", IQ3_S, {0}, {1, 2, 4, 6, 8, 10, 12, 15}},
      {"iq3_xxs", IQ3_XXS, {0}, {1, 9, 18, 27, 36, 45, 54, 63}},
      {"iq2_s", IQ2_S, {0}, kIq2},
      {"iq2_xs", IQ2_XS, {0}, kIq2},
      {"iq2_xxs", IQ2_XXS, {0}, kIq2},
      {"iq1_m", IQ1_M, {54}, {-1, 0, 1}},
      {"iq1_s", IQ1_S, {0}, {-1, 0, 1}}};
  return kFormats;
}

/// Random weights with a random codebook, packed for the current instruction set.
class RandomMatrix {
 public:
  RandomMatrix(kernels::ThreadPool& pool, const WeightFormat& format, size_t slices, size_t rows,
               size_t columns)
      : source_(random_blocks(format, slices * rows * columns / format.block_values())),
        codebook_(random_codebook(format)),
        weights_{.type = format.type,
                 .data = source_.data(),
                 .slices = slices,
                 .rows = rows,
                 .columns = columns,
                 .row_bytes = columns / format.block_values() * format.block_bytes(),
                 .codebook = codebook_.get()},
        matrix_(weights_, pack(pool)) {}

  const kernels::Weights& weights() const { return weights_; }
  const kernels::Matrix& matrix() const { return matrix_; }

  /// Multiplies each row of `inputs`, dealing them to the slices in equal runs.
  std::vector<float> times(kernels::ThreadPool& pool, const std::vector<float>& inputs) const {
    const size_t count = inputs.size() / weights_.columns;
    std::vector<float> outputs(count * weights_.rows);
    std::vector<kernels::Product> products(count);
    for (size_t i = 0; i < count; ++i) {
      products[i] = {i * weights_.slices / count, &inputs[i * weights_.columns],
                     &outputs[i * weights_.rows]};
    }
    matrix_.multiply(pool, products);
    return outputs;
  }

 private:
  static std::vector<std::byte> random_blocks(const WeightFormat& format, size_t count) {
    std::vector<std::byte> bytes = Noise::blocks(count, format.block_bytes(), format.halves_at);
    for (size_t block = 0; block < bytes.size(); block += format.block_bytes()) {
      if (format.type == kernels::WeightType::MXFP4) bytes[block] &= std::byte{0x87};
    }
    return bytes;
  }

  static std::unique_ptr<kernels::Codebook> random_codebook(const WeightFormat& format) {
    if (format.levels.empty()) return nullptr;
    const kernels::Grid grid = kernels::layout_of(format.type).grid;
    std::vector<int8_t> values(grid.width != 0 ? grid.width * grid.codebook_size() : 16);
    Noise noise(5);
    for (int8_t& value : values) value = format.levels[noise.bits() % format.levels.size()];
    return std::make_unique<kernels::Codebook>(format.type, values);
  }

  const std::byte* pack(kernels::ThreadPool& pool) {
    auto* const packed = storage_.reserve<std::byte>(kernels::Matrix::packed_size(weights_));
    std::byte* end = packed;
    kernels::Matrix::pack(pool, weights_,
                          [&](auto piece, auto) { end = std::ranges::copy(piece, end).out; });
    return packed;
  }

  std::vector<std::byte> source_;
  std::unique_ptr<kernels::Codebook> codebook_;
  kernels::Weights weights_;
  kernels::Scratch storage_;
  kernels::Matrix matrix_;
};

struct AttentionShape {
  size_t positions;
  size_t heads;
  size_t kv_heads;
  size_t key_size;
  size_t value_size;
  size_t window = SIZE_MAX;
  float soft_cap = 0;
};

/// Causal attention over one random sequence.
struct RandomAttention {
  explicit RandomAttention(const AttentionShape& s) : shape(s) {
    Noise noise(s.positions);
    queries = noise.floats(s.positions * s.heads * s.key_size, 4);
    keys = noise.halves(s.positions * s.kv_heads * s.key_size);
    values = noise.halves(s.positions * s.kv_heads * s.value_size);
  }

  kernels::Window window_of(size_t position) const {
    return {position < shape.window ? 0 : position + 1 - shape.window, position + 1};
  }

  /// The outputs of the positions [first, end), computed in one batch.
  std::vector<float> compute(kernels::ThreadPool& pool, size_t first, size_t end) const {
    const AttentionShape& s = shape;
    std::vector<float> output((end - first) * s.heads * s.value_size);
    std::vector<kernels::Window> windows;
    for (size_t position = first; position < end; ++position)
      windows.push_back(window_of(position));
    kernels::attend(pool, {.tokens = end - first,
                           .heads = s.heads,
                           .kv_heads = s.kv_heads,
                           .key_size = s.key_size,
                           .value_size = s.value_size,
                           .scale = kScale,
                           .soft_cap = s.soft_cap,
                           .queries = {&queries[first * s.heads * s.key_size], 0,
                                       s.heads * s.key_size, s.key_size},
                           .keys = {keys.data(), 0, s.kv_heads * s.key_size, s.key_size},
                           .values = {values.data(), 0, s.kv_heads * s.value_size, s.value_size},
                           .output = {output.data(), 0, s.heads * s.value_size, s.value_size},
                           .windows = windows});
    return output;
  }

  static constexpr float kScale = 0.125F;
  AttentionShape shape;
  std::vector<float> queries;
  std::vector<kernels::Half> keys;
  std::vector<kernels::Half> values;
};

}  // namespace kvgraft::test
