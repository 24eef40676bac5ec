#pragma once

#include <map>
#include <utility>
#include <vector>

#include "engine/exact/ops.h"
#include "engine/gpu/mirror.h"

namespace kvgraft::engine::gpu {

/// What the ops of one run of a graph share.
struct Pass {
  struct Turns {
    kernels::Rope rope;
    const ggml_tensor* positions;
    device::Handle table;
  };

  device::Device& device;
  Mirror& mirror;
  exact::Pass host;
  /// The node after the one that is being computed. An op that computes it too sets this to null.
  const ggml_tensor* next = nullptr;

  /// Made by the first layer that needs them, and used by the rest.
  std::vector<Turns> turns;
  std::map<const ggml_tensor*, device::Windows> windows_by_mask;
  /// The input of the last product with quantised weights, and their group.
  std::pair<const ggml_tensor*, size_t> rounded;
};

using Op = void (*)(Pass& pass, const ggml_tensor& node);

/// The function that queues `node` on the device, or null if it is not covered.
Op find_op(const ggml_tensor& node);

}  // namespace kvgraft::engine::gpu
