#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "device/driver.h"
#include "device/programs.h"

namespace kvgraft::device {

/// A driver with our kernels, each loaded when it is first used.
class Device {
 public:
  /// Gives a program in the form that the driver loads.
  using Code = std::function<std::string(const Program&)>;

  Device(std::unique_ptr<Driver> driver, Code code)
      : driver_(std::move(driver)), code_(std::move(code)) {}

  Driver& driver() { return *driver_; }
  const std::string& name() const { return driver_->info().name; }

  template <class Values>
  Handle upload(const Values& values) {
    const std::span bytes = std::as_bytes(std::span(values));
    Handle buffer = driver_->allocate(bytes.size());
    driver_->write(buffer, 0, bytes);
    return buffer;
  }

  /// A buffer that the kernel does not use may be null.
  template <class Arguments>
  void launch(const Program& program, const char* kernel, size_t blocks,
              std::initializer_list<void*> buffers, const Arguments& arguments) {
    // Blocks that start early crowd onto the first processors to fall free. Tiles are too long and
    // too few for that.
    driver_->launch(find(program, kernel), blocks, buffers, std::as_bytes(std::span(&arguments, 1)),
                    program.scale == 0);
  }

  /// At least `size` bytes of any content: for one `purpose` the same, until more is asked for.
  const Handle& scratch(const std::string& purpose, size_t size);

 private:
  struct Loaded {
    Handle program;
    std::map<std::string, Handle, std::less<>> kernels;
  };

  const Handle& find(const Program& program, const char* kernel);

  std::unique_ptr<Driver> driver_;
  Code code_;
  std::map<Program, Loaded> programs_;
  std::map<std::string, std::pair<Handle, size_t>> scratch_;
};

}  // namespace kvgraft::device
