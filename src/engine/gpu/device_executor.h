#pragma once

#include <memory>
#include <optional>

#include "engine/exact/executor.h"
#include "engine/model.h"
#include "kernels/thread_pool.h"
#include "kvgraft/options.h"

namespace kvgraft::engine {

/// An executor that runs `layers` of the model on a CUDA or OpenCL device, or else as many as fit,
/// and the rest on the CPU. Throws Unavailable if there is no such device, or if it fails its
/// self-test. `model` and `pool` must outlive it.
std::unique_ptr<Executor> make_device_executor(const Model& model, DeviceKind kind, std::optional<int> layers, kernels::ThreadPool& pool);

}  // namespace kvgraft::engine
