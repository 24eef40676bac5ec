#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/exact/ops.h"
#include "engine/gpu/journal.h"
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
  Journal& journal;
  exact::Pass host;
  /// The nodes that the device computes next. An op that computes one of them too advances past it.
  std::span<ggml_tensor* const> ahead;
  const ggml_tensor* latest = nullptr;  ///< The last that was advanced past.

  /// Made by the first layer that needs them, and used by the rest.
  std::vector<Turns> turns;
  std::map<const ggml_tensor*, device::Windows> windows_by_mask;
  /// For each group of quantised weights, the input that was last rounded in it.
  std::map<size_t, const ggml_tensor*> rounded;

  const ggml_tensor& advance() {
    latest = ahead.front();
    ahead = ahead.subspan(1);
    return *latest;
  }
};

using Op = void (*)(Pass& pass, const ggml_tensor& node);

/// The function that queues `node` on the device, or null if it is not covered.
Op find_op(const ggml_tensor& node);

}  // namespace kvgraft::engine::gpu
