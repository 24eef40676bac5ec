#pragma once

#include <ggml.h>

#include <cstddef>
#include <span>
#include <vector>

#include "device/ops.h"
#include "kernels/thread_pool.h"

namespace kvgraft::engine::gpu {

/// Brings a graph's new rows of the cache back to the host. The device writes them here too, one
/// after another, so that they come in a few large copies, most of them while it still computes.
class Journal {
 public:
  Journal(device::Device& device, kernels::ThreadPool& pool) : device_(device), pool_(pool) {}

  void begin(std::span<ggml_tensor* const> nodes);
  /// Where the SET_ROWS `node`, which is launched next, must also write its rows.
  device::Tensor room_for(const ggml_tensor& node);
  /// Waits for the device, and copies the rows to the host's cache.
  void finish();

 private:
  /// Rows that lie together in the host's cache, and where they start in their part.
  struct Run {
    std::span<std::byte> rows;
    size_t start;
  };

  /// What one copy brings.
  struct Part {
    size_t start = 0;
    size_t size = 0;
    std::vector<Run> runs;
    device::Handle written;  ///< The device's mark; null in the last part.
  };

  device::Device& device_;
  kernels::ThreadPool& pool_;
  device::Handle buffer_;
  std::vector<Part> parts_;
};

}  // namespace kvgraft::engine::gpu
