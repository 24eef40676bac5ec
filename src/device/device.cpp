#include "device/device.h"

#include <algorithm>
#include <string_view>

namespace kvgraft::device {

std::string Program::text(const Sources& sources) const {
  std::string all = "#define ON_DEVICE\n";
  const auto append = [&](const std::string& name) {
    all += "#line 1 \"" + name + "\"\n" + sources.at(name);
  };
  append("arguments.h");
  append("prelude.cl");
  if (*weight_type != '\0') {
    all += "#define TYPE " + std::string(weight_type) + "\n";
    append("products.cl");
  }
  append(file);
  return all;
}

std::string Device::fingerprint() const {
  std::string all = name() + '\n' + driver_->info().version + '\n' + flags_ + '\n';
  for (const auto& [file, text] : sources_) all += text;
  return all;
}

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
  Compiled& compiled = programs_[{program.file, program.weight_type}];
  if (const auto found = compiled.kernels.find(kernel); found != compiled.kernels.end()) {
    return found->second;
  }
  if (!compiled.program) compiled.program = driver_->compile(program.text(sources_), flags_);
  return compiled.kernels.emplace(kernel, driver_->find_kernel(compiled.program, kernel))
      .first->second;
}

}  // namespace kvgraft::device
