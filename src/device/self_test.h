#pragma once

#include <optional>
#include <string>

#include "device/device.h"
#include "kernels/thread_pool.h"

namespace kvgraft::device {

/// Runs all the cases on the device and on the CPU's kernels, until the bytes of one differ, and
/// returns that one's title.
std::optional<std::string> first_difference(Device& device, kernels::ThreadPool& pool);

}  // namespace kvgraft::device
