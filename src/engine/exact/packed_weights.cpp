#include "engine/exact/packed_weights.h"

#include <ggml-backend.h>

#include <string_view>

#include "base/pages.h"
#include "engine/exact/tensor.h"

namespace kvgraft::engine::exact {
namespace {

using kernels::WeightType;

WeightType weight_type(ggml_type type) {
  static const std::map<ggml_type, WeightType> kTuned = {
      {GGML_TYPE_F32, WeightType::F32},   {GGML_TYPE_F16, WeightType::F16},
      {GGML_TYPE_BF16, WeightType::BF16}, {GGML_TYPE_Q8_0, WeightType::Q8_0},
      {GGML_TYPE_Q4_0, WeightType::Q4_0}, {GGML_TYPE_Q5_0, WeightType::Q5_0},
      {GGML_TYPE_Q4_K, WeightType::Q4_K}, {GGML_TYPE_Q5_K, WeightType::Q5_K},
      {GGML_TYPE_Q6_K, WeightType::Q6_K}};
  const auto found = kTuned.find(type);
  return found != kTuned.end() ? found->second : WeightType::Other;
}

kernels::Weights weights_of(const ggml_tensor& tensor) {
  const ggml_to_float_t to_float = ggml_get_type_traits(tensor.type)->to_float;
  const int64_t columns = tensor.ne[0];
  return {.type = weight_type(tensor.type),
          .data = static_cast<const std::byte*>(tensor.data),
          .slices = extent(tensor, 2),
          .rows = extent(tensor, 1),
          .columns = extent(tensor, 0),
          .row_bytes = ggml_row_size(tensor.type, columns),
          .decode = [=](const std::byte* from, float* to) { to_float(from, to, columns); }};
}

bool is_mapped(const ggml_tensor& tensor) {
  return std::string_view(ggml_backend_buffer_name(tensor.buffer)) == "CPU_Mapped";
}

}  // namespace

bool PackedWeights::accepts(const ggml_tensor& tensor) {
  return tensor.buffer != nullptr &&
         ggml_backend_buffer_get_usage(tensor.buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS &&
         ggml_is_contiguous(&tensor) && tensor.ne[3] == 1 &&
         (tensor.type == GGML_TYPE_F32 || ggml_get_type_traits(tensor.type)->to_float != nullptr);
}

const kernels::Matrix& PackedWeights::matrix(kernels::ThreadPool& pool, const ggml_tensor& tensor) {
  const std::tuple<const void*, size_t, size_t> key(tensor.data, extent(tensor, 0),
                                                    row_count(tensor));
  if (const auto found = matrices_.find(key); found != matrices_.end()) return found->second;

  const kernels::Weights weights = weights_of(tensor);
  const std::span<std::byte> storage = allocate(kernels::Matrix::packed_size(weights));
  return matrices_
      .try_emplace(key, pool, weights, storage, is_mapped(tensor) ? pages::release : nullptr)
      .first->second;
}

void PackedWeights::release(const ggml_tensor& tensor) {
  if (is_mapped(tensor))
    pages::release({static_cast<const std::byte*>(tensor.data), ggml_nbytes(&tensor)});
}

std::span<std::byte> PackedWeights::allocate(size_t size) {
  size = (size + 63) / 64 * 64;
  if (size > free_.size()) free_ = slabs_.emplace_back(std::max(size, size_t{256} << 20)).bytes();
  const std::span<std::byte> piece = free_.first(size);
  free_ = free_.subspan(size);
  return piece;
}

}  // namespace kvgraft::engine::exact
