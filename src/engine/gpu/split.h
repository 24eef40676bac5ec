#pragma once

#include <ggml.h>

#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "device/driver.h"
#include "engine/memory_guard.h"

namespace kvgraft::engine::gpu {

/// Which of a model's layers run on the device. Weights and the cache never change sides, so a node
/// runs where those that it reads lie, and a node that reads none follows the node before it.
class Split {
 public:
  /// Nodes that follow one another on one side.
  struct Stretch {
    std::span<ggml_tensor* const> nodes;
    bool on_device;
  };

  /// Takes the first `wanted` layers that the device has kernels for, or else as many as fit, and
  /// logs why any other stays behind. `nodes` are any graph of the model, and `batch` the most
  /// tokens in one. Throws Unavailable if those wanted do not fit the device, or the rest the host.
  Split(std::span<ggml_tensor* const> nodes, std::optional<int> wanted, size_t batch,
        const device::Driver::Info& device);

  /// The output, after the last layer, is not counted.
  size_t device_layers() const;

  std::vector<Stretch> stretches_of(std::span<ggml_tensor* const> nodes) const;

 private:
  std::set<int> on_device_;
  bool is_whole_ = false;
  Reservation host_weights_;
};

}  // namespace kvgraft::engine::gpu
