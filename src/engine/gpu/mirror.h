#pragma once

#include <ggml.h>

#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <unordered_set>

#include "device/ops.h"

namespace kvgraft::engine::gpu {

/// The device's copies of one context's tensors, each made when it is first used.
///
/// The host's cache stays complete: the `Journal` brings it each graph's new rows, and rows that
/// the host changes come here through `refresh`. So capture and graft need not know of the device.
class Mirror {
 public:
  explicit Mirror(device::Device& device) : device_(device) {}

  /// Begins a graph.
  void begin();
  /// Each notes that only that side has the results of `nodes`.
  void computed_on_device(std::span<ggml_tensor* const> nodes);
  void computed_on_host(std::span<ggml_tensor* const> nodes);
  /// Brings `tensor` to the host, if only the device has it.
  void fetch(const ggml_tensor& tensor);

  /// Where `tensor` lies on the device. What the host made is sent there now, if it has not been.
  device::Tensor find(const ggml_tensor& tensor);
  const device::Matrix& matrix(const ggml_tensor& weights);

  /// Sends these bytes of a plane of the cache to the device, if its layer runs there.
  void refresh(const ggml_tensor& plane, size_t offset, size_t size);

 private:
  const device::Handle& buffer_of(const ggml_tensor& tensor);

  device::Device& device_;
  /// By data, columns and rows, since each graph makes its views afresh.
  std::map<std::tuple<const void*, int64_t, int64_t>, device::Matrix> matrices_;
  /// The other weights, the cache's planes, and whole buffers of graphs: by their host memory.
  std::map<std::pair<const void*, size_t>, device::Handle> buffers_;

  // Of the graph that is running.
  std::unordered_set<const ggml_tensor*> sent_;  ///< Of the inputs.
  std::unordered_set<const ggml_tensor*> only_on_host_;
  std::unordered_set<const ggml_tensor*> only_on_device_;
};

}  // namespace kvgraft::engine::gpu
