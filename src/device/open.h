#pragma once

#include <memory>

#include "device/device.h"
#include "kernels/thread_pool.h"
#include "kvgraft/options.h"

namespace kvgraft::device {

/// Opens a CUDA or OpenCL device that has passed the self-test, now or with this very driver and
/// these kernels before. Throws Unavailable if there is none, or if it fails. `pool` must outlive
/// it.
std::unique_ptr<Device> open_tested(DeviceKind kind, kernels::ThreadPool& pool);

}  // namespace kvgraft::device
