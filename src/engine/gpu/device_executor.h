#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "engine/exact/executor.h"
#include "engine/model.h"
#include "kernels/thread_pool.h"
#include "kvgraft/options.h"

namespace kvgraft::engine {

struct Offload {
  DeviceKind device;
  std::optional<int> layers;  ///< By default as many as fit.
  size_t batch;               ///< The most tokens in one graph.
};

/// An executor that runs some or all of the model's layers on a CUDA or OpenCL device, and the rest
/// on the CPU. Throws Unavailable if there is no such device, or if it fails its self-test. `model`
/// and `pool` must outlive it.
std::unique_ptr<Executor> make_device_executor(const Model& model, const Offload& offload,
                                               kernels::ThreadPool& pool);

}  // namespace kvgraft::engine
