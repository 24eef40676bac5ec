#include "engine/gpu/mirror.h"

#include <algorithm>

#include "base/error.h"
#include "base/pages.h"
#include "base/size.h"
#include "engine/exact/packed_weights.h"
#include "engine/exact/tensor.h"
#include "engine/gpu/placement.h"

namespace kvgraft::engine::gpu {
namespace {

using exact::extent;

constexpr size_t kLeastMappedAhead = 4096;

std::span<std::byte> memory_of(const ggml_tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data), ggml_nbytes(&tensor)};
}

/// The host memory that one buffer of the device copies. A graph's tensors share and reuse theirs
/// as llama.cpp planned it.
std::span<std::byte> region_of(const ggml_tensor& tensor) {
  const ggml_tensor& owner = owner_of(tensor);
  if (home_of(owner) != Home::Graph) return memory_of(owner);
  return {static_cast<std::byte*>(ggml_backend_buffer_get_base(owner.buffer)),
          ggml_backend_buffer_get_size(owner.buffer)};
}

size_t offset_of(const ggml_tensor& tensor) {
  return memory_of(tensor).data() - region_of(tensor).data();
}

size_t stored_bytes(const ggml_tensor& set_rows) {
  return ggml_nelements(set_rows.src[0]) * sizeof(kernels::Half);
}

}  // namespace

void Mirror::begin(std::span<ggml_tensor* const> nodes) {
  if (matrices_.empty()) check_fit(nodes);
  size_t stored = 0;
  for (const ggml_tensor* node : nodes) {
    if (node->op == GGML_OP_SET_ROWS) stored += stored_bytes(*node);
  }
  sent_.clear();
  runs_.clear();
  journal_used_ = 0;
  journal_ = device_.scratch("journal", stored);
}

void Mirror::check_fit(std::span<ggml_tensor* const> nodes) const {
  std::set<const void*> counted;
  std::map<Home, size_t> bytes;
  for (const ggml_tensor* node : nodes) {
    if (runs_on_host(*node)) continue;
    for (const ggml_tensor* source : node->src) {
      if (source == nullptr || !counted.insert(region_of(*source).data()).second) continue;
      bytes[home_of(*source)] += is_product(*node) && source == node->src[0]
                                     ? device::Planes(format_of(*source), extent(*source, 2),
                                                      extent(*source, 1), extent(*source, 0))
                                           .size
                                     : region_of(*source).size();
    }
  }
  const size_t memory = device_.driver().info().memory;
  if (bytes[Home::Weights] + bytes[Home::State] + bytes[Home::Graph] <= memory) return;
  fail(ErrorKind::Unavailable,
       "the model does not fit on {}, which has {}: it needs {} for weights, {} for the cache and "
       "{} "
       "to compute in{}",
       device_.name(), format_size(memory), format_size(bytes[Home::Weights]),
       format_size(bytes[Home::State]), format_size(bytes[Home::Graph]),
       bytes[Home::Weights] < memory ? "; lower -c or --parallel" : "");
}

void Mirror::finish(std::span<ggml_tensor* const> nodes) {
  device::Driver& driver = device_.driver();
  driver.submit();
  const size_t weight = journal_used_ / std::max<size_t>(1, runs_.size()) / sizeof(float);
  // A long step's rows go to untouched pages, which the host has time to map meanwhile.
  if (weight > kLeastMappedAhead) {
    pool_.run(runs_.size(), [&](size_t i) { pages::populate(runs_[i].rows); });
  }
  for (const ggml_tensor* node : nodes) {
    if ((node->flags & GGML_TENSOR_FLAG_OUTPUT) == 0 || runs_on_host(*node)) continue;
    const std::span<std::byte> output = memory_of(*node);
    std::ranges::copy(driver.read(buffer_of(*node), offset_of(*node), output.size()),
                      output.begin());
  }
  if (runs_.empty()) return;
  const std::span<const std::byte> journal = driver.read(journal_, 0, journal_used_);
  pool_.for_each(runs_.size(), weight, [&](size_t i) {
    std::ranges::copy(journal.subspan(runs_[i].start, runs_[i].rows.size()), runs_[i].rows.begin());
  });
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
  if (is_made_on_host(owner) && sent_.insert(&owner).second) {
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
  device::Matrix matrix = device::Matrix::upload(
      device_, format_of(weights), memory_of(weights).data(), extent(weights, 2),
      extent(weights, 1), columns,
      [&](size_t rows, const auto& pack) { pool_.for_each(rows, columns, pack); });
  exact::PackedWeights::release(weights);
  return matrices_.emplace(key, std::move(matrix)).first->second;
}

device::Tensor Mirror::journal_for(const ggml_tensor& node) {
  const size_t start = journal_used_;
  const size_t row_bytes = ggml_row_size(node.type, node.ne[0]);
  for (const int64_t place : exact::row<int64_t>(*node.src[1], {})) {
    std::byte* row = &exact::element<std::byte>(node, 0, {exact::checked_index(place, node)});
    if (runs_.empty() || std::to_address(runs_.back().rows.end()) != row) {
      runs_.push_back({.rows = std::span(row, 0), .start = journal_used_});
    }
    runs_.back().rows = {runs_.back().rows.data(), row + row_bytes};
    journal_used_ += row_bytes;
  }
  return device::dense(journal_, {}, start / sizeof(kernels::Half));
}

void Mirror::refresh(const ggml_tensor& plane, size_t offset, size_t size) {
  device_.driver().write(buffer_of(plane), offset, memory_of(plane).subspan(offset, size));
}

}  // namespace kvgraft::engine::gpu
