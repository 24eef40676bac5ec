#include "engine/gpu/mirror.h"

#include <algorithm>

#include "engine/exact/packed_weights.h"
#include "engine/exact/tensor.h"
#include "engine/gpu/placement.h"

namespace kvgraft::engine::gpu {
namespace {

using exact::extent;

size_t offset_of(const ggml_tensor& tensor) {
  return memory_of(tensor).data() - region_of(tensor).data();
}

/// Whether the result lies on the side of its layer. What the host always makes counts as an input.
bool is_made_by_layer(const ggml_tensor& node) {
  return home_of(node) == Home::Graph && !runs_on_host(node);
}

}  // namespace

void Mirror::begin() {
  sent_.clear();
  only_on_host_.clear();
  only_on_device_.clear();
}

void Mirror::computed_on_device(std::span<ggml_tensor* const> nodes) {
  for (const ggml_tensor* node : nodes) {
    if (is_made_by_layer(*node)) only_on_device_.insert(&owner_of(*node));
  }
}

void Mirror::computed_on_host(std::span<ggml_tensor* const> nodes) {
  for (const ggml_tensor* node : nodes) {
    if (is_made_by_layer(*node)) only_on_host_.insert(&owner_of(*node));
  }
}

void Mirror::fetch(const ggml_tensor& tensor) {
  const ggml_tensor& owner = owner_of(tensor);
  if (only_on_device_.erase(&owner) == 0) return;
  const std::span<std::byte> memory = memory_of(owner);
  std::ranges::copy(
      device_.driver().read(buffer_of(owner), offset_of(owner), memory.size(), nullptr),
      memory.begin());
}

const device::Handle& Mirror::buffer_of(const ggml_tensor& tensor) {
  const std::span<const std::byte> region = region_of(tensor);
  device::Handle& buffer = buffers_[{region.data(), region.size()}];
  if (!buffer) {
    buffer = home_of(tensor) == Home::Weights ? device_.upload(region)
                                              : device_.driver().allocate(region.size());
  }
  return buffer;
}

device::Tensor Mirror::find(const ggml_tensor& tensor) {
  const device::Handle& buffer = buffer_of(tensor);
  const ggml_tensor& owner = owner_of(tensor);
  if (only_on_host_.erase(&owner) != 0 || (is_made_on_host(owner) && sent_.insert(&owner).second)) {
    device_.driver().write(buffer, offset_of(owner), memory_of(owner));
  }
  const size_t element = ggml_type_size(tensor.type);
  device::Tensor found{buffer.get(), {.offset = static_cast<long>(offset_of(tensor) / element)}};
  for (int i = 0; i < GGML_MAX_DIMS; ++i) {
    found.view.stride[i] = static_cast<long>(tensor.nb[i] / element);
    found.view.size[i] = static_cast<int>(tensor.ne[i]);
  }
  return found;
}

const device::Matrix& Mirror::matrix(const ggml_tensor& weights) {
  const std::tuple<const void*, int64_t, int64_t> key(weights.data, weights.ne[0],
                                                      ggml_nrows(&weights));
  if (const auto found = matrices_.find(key); found != matrices_.end()) return found->second;
  const size_t columns = extent(weights, 0);
  device::Matrix matrix =
      device::Matrix::upload(device_, format_of(weights), memory_of(weights).data(),
                             extent(weights, 2), extent(weights, 1), columns);
  exact::PackedWeights::release(weights);
  return matrices_.emplace(key, std::move(matrix)).first->second;
}

void Mirror::refresh(const ggml_tensor& plane, size_t offset, size_t size) {
  const std::span<const std::byte> memory = memory_of(plane);
  const auto found = buffers_.find({memory.data(), memory.size()});
  if (found != buffers_.end())
    device_.driver().write(found->second, offset, memory.subspan(offset, size));
}

}  // namespace kvgraft::engine::gpu
