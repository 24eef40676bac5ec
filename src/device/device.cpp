#include "device/device.h"

#include <algorithm>

namespace kvgraft::device {

const Handle& Device::scratch(const std::string& purpose, size_t size) {
  auto& [buffer, capacity] = scratch_[purpose];
  if (size > capacity) {
    // Releasing memory makes the device wait, and attention asks for a little more again and again.
    const size_t wanted = std::max(size, std::exchange(capacity, 0) * 3 / 2);
    buffer.reset();
    buffer = driver_->allocate(wanted);
    capacity = wanted;
  }
  return buffer;
}

const Handle& Device::find(const Program& program, const char* kernel) {
  Loaded& loaded = programs_[program];
  if (const auto found = loaded.kernels.find(kernel); found != loaded.kernels.end()) {
    return found->second;
  }
  if (!loaded.program) loaded.program = driver_->load(code_(program));
  return loaded.kernels.emplace(kernel, driver_->find_kernel(loaded.program, kernel)).first->second;
}

}  // namespace kvgraft::device
