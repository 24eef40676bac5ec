#include "engine/exact/packed_weights.h"

#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/cases.h"
#include "kernels/isa.h"

namespace kvgraft::engine {
namespace {

/// Fills `tensor` with random blocks of ordinary size, and returns what ggml decodes them to.
std::vector<float> fill_with_noise(ggml_tensor& tensor) {
  const ggml_type_traits& traits = *ggml_get_type_traits(tensor.type);
  test::Noise noise(1);
  std::vector<float> weights(ggml_nelements(&tensor));
  auto* block = static_cast<uint8_t*>(tensor.data);
  for (size_t first = 0; first < weights.size();) {
    std::generate_n(block, traits.type_size, [&] { return noise.bits() >> 24; });
    const std::span values = std::span(weights).subspan(first, traits.blck_size);
    traits.to_float(block, values.data(), traits.blck_size);
    if (std::ranges::all_of(values, [](float w) { return std::abs(w) < 1000; }) &&
        std::ranges::any_of(values, [](float w) { return std::abs(w) > 0.001; })) {
      first += values.size();
      block += traits.type_size;
    }
  }
  return weights;
}

// The goldens have codebooks of their own. This holds the real ones, and every bit of every layout,
// to ggml: inputs that are whole numbers up to 127 suffer no rounding.
TEST(PackedWeights, EveryTypeHasTheWeightsThatGgmlDecodes) {
  constexpr size_t kRows = 140;
  constexpr size_t kColumns = 768;
  kernels::ThreadPool pool(1);
  test::Noise noise(2);
  std::vector<float> input(kColumns);
  for (size_t i = 0; i < kColumns; ++i) {
    input[i] = i % 16 == 5 ? 127 : static_cast<float>(noise.bits() % 255) - 127;
  }
  const ggml_backend_buffer_ptr buffer(
      ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), 64));

  size_t tested = 0;
  for (int index = 0; index < GGML_TYPE_COUNT; ++index) {
    const auto type = static_cast<ggml_type>(index);
    if (!ggml_is_quantized(type) || ggml_get_type_traits(type)->to_float == nullptr) continue;
    const ggml_context_ptr context(ggml_init({.mem_size = 1 << 20}));
    ggml_tensor& tensor = *ggml_new_tensor_2d(context.get(), type, kColumns, kRows);
    tensor.buffer = buffer.get();
    const std::vector<float> weights = fill_with_noise(tensor);

    for (const std::string_view isa : kernels::available_isas()) {
      kernels::select_isa(isa);
      std::vector<float> output(kRows);
      const kernels::Product product{0, input.data(), output.data()};
      exact::PackedWeights().matrix(pool, tensor).multiply(pool, {&product, 1});
      for (size_t row = 0; row < kRows; ++row) {
        double sum = 0;
        double magnitude = 0;
        for (size_t i = 0; i < kColumns; ++i) {
          sum += double{weights[row * kColumns + i]} * input[i];
          magnitude += std::abs(weights[row * kColumns + i] * input[i]);
        }
        EXPECT_NEAR(output[row], sum, 1e-6 * magnitude) << ggml_type_name(type) << " on " << isa;
      }
    }
    ++tested;
  }
  kernels::select_isa(kernels::available_isas().front());
  EXPECT_GE(tested, 20U);
}

}  // namespace
}  // namespace kvgraft::engine
