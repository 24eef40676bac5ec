#pragma once

#include <ggml.h>

#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "device/ops.h"
#include "kernels/thread_pool.h"

namespace kvgraft::engine::gpu {

/// The device's copies of one context's tensors, each made when it is first used.
///
/// The host's cache stays complete: each graph's new rows go back to it, and rows that the host
/// changes come here through `refresh`. So capture and graft need not know of the device.
class Mirror {
 public:
  Mirror(device::Device& device, kernels::ThreadPool& pool) : device_(device), pool_(pool) {}

  void begin(std::span<ggml_tensor* const> nodes);
  /// Each notes that only that side has the results of `nodes`.
  void computed_on_device(std::span<ggml_tensor* const> nodes);
  void computed_on_host(std::span<ggml_tensor* const> nodes);
  /// Brings `tensor` to the host, if only the device has it.
  void fetch(const ggml_tensor& tensor);
  /// Waits for the device, and brings the graph's outputs and its rows of the cache to the host.
  void finish(std::span<ggml_tensor* const> nodes);

  /// Where `tensor` lies on the device. What the host made is sent there now, if it has not been.
  device::Tensor find(const ggml_tensor& tensor);
  const device::Matrix& matrix(const ggml_tensor& weights);

  /// Where the SET_ROWS `node` must also write its rows, for `finish` to take them in one copy.
  device::Tensor journal_for(const ggml_tensor& node);

  /// Sends these bytes of a plane of the cache to the device, if its layer runs there.
  void refresh(const ggml_tensor& plane, size_t offset, size_t size);

 private:
  /// Rows that lie together in the host's cache, and where they start in the journal.
  struct Run {
    std::span<std::byte> rows;
    size_t start;
  };

  const device::Handle& buffer_of(const ggml_tensor& tensor);

  device::Device& device_;
  kernels::ThreadPool& pool_;
  /// By data, columns and rows, since each graph makes its views afresh.
  std::map<std::tuple<const void*, int64_t, int64_t>, device::Matrix> matrices_;
  /// The other weights, the cache's planes, and whole buffers of graphs: by their host memory.
  std::map<std::pair<const void*, size_t>, device::Handle> buffers_;

  // Of the graph that is running.
  std::unordered_set<const ggml_tensor*> sent_;  ///< Of the inputs.
  std::unordered_set<const ggml_tensor*> only_on_host_;
  std::unordered_set<const ggml_tensor*> only_on_device_;
  std::vector<Run> runs_;
  device::Handle journal_;
  size_t journal_used_ = 0;
};

}  // namespace kvgraft::engine::gpu
