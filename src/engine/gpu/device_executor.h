#pragma once

#include <memory>

#include "engine/context.h"
#include "engine/exact/executor.h"
#include "engine/model.h"
#include "kernels/thread_pool.h"

namespace kvgraft::engine {

/// An executor that runs some or all of the model's layers on the shape's CUDA or OpenCL device,
/// and the rest on the CPU. Throws Unavailable if there is no such device, or if it fails its
/// self-test. `model` and `pool` must outlive it.
std::unique_ptr<Executor> make_device_executor(const Model& model, const Context::Shape& shape,
                                               kernels::ThreadPool& pool);

}  // namespace kvgraft::engine
