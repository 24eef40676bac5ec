#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "device/driver.h"

namespace kvgraft::device {

/// The text of each file in source/, by its name.
using Sources = std::map<std::string, std::string>;

/// Kernels that are compiled together.
struct Program {
  const char* file;
  const char* weight_type = "";  ///< For products.

  /// All that the compiler is given.
  std::string text(const Sources& sources) const;
};

/// A driver with our kernels, each compiled when it is first used.
class Device {
 public:
  /// `flags` are further options for the compiler.
  Device(std::unique_ptr<Driver> driver, Sources sources, std::string flags = {})
      : driver_(std::move(driver)), sources_(std::move(sources)), flags_(std::move(flags)) {}

  Driver& driver() { return *driver_; }
  const std::string& name() const { return driver_->info().name; }

  /// All that decides what this device computes: hardware, driver, source and flags.
  std::string fingerprint() const;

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
    driver_->launch(find(program, kernel), blocks, buffers,
                    std::as_bytes(std::span(&arguments, 1)));
  }

  /// At least `size` bytes of any content: for one `purpose` the same, until more is asked for.
  const Handle& scratch(const std::string& purpose, size_t size);

 private:
  struct Compiled {
    Handle program;
    std::map<std::string, Handle, std::less<>> kernels;
  };

  const Handle& find(const Program& program, const char* kernel);

  std::unique_ptr<Driver> driver_;
  Sources sources_;
  std::string flags_;
  std::map<std::pair<std::string_view, std::string_view>, Compiled> programs_;
  std::map<std::string, std::pair<Handle, size_t>> scratch_;
};

}  // namespace kvgraft::device
