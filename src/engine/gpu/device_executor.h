#pragma once

#include <memory>

#include "engine/exact/executor.h"
#include "kernels/thread_pool.h"
#include "kvgraft/options.h"

namespace kvgraft::engine {

/// An executor on a CUDA or OpenCL device, which keeps the weights and the cache there. Throws
/// Unavailable if there is no such device, or if it fails its self-test. `pool` must outlive it.
///
/// Nothing falls back on the CPU: a graph that the device does not cover or cannot hold throws
/// Unavailable too.
std::unique_ptr<Executor> make_device_executor(DeviceKind kind, kernels::ThreadPool& pool);

}  // namespace kvgraft::engine
