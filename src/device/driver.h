#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "kernels/for_each.h"

/// The exact kernels on a GPU. This layer knows no model, and most of it needs only the standard
/// library, so that bench/device.cpp builds on a bare machine.
namespace kvgraft::device {

/// Something of the driver's: memory, a program or a kernel. It must not outlive the driver.
using Handle = std::shared_ptr<void>;

/// One device, through CUDA or OpenCL. Work runs in the order in which it is given. One thread at a
/// time may call, and every failure throws Unavailable.
class Driver {
 public:
  struct Info {
    std::string name;     ///< "cuda" or "opencl", a colon, and the hardware's name.
    std::string version;  ///< Of the driver, with the options of its compiler.
    size_t memory = 0;
    size_t processors = 0;
    int capability = 0;  ///< CUDA's compute capability, such as 90.
  };

  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  const Info& info() const { return info_; }

  /// Shares out the host's part of the work.
  kernels::ForEach for_each = kernels::on_this_thread;

  /// Memory of any content. It may be released while work that uses it is still to run.
  virtual Handle allocate(size_t size) = 0;
  /// `bytes` may change as soon as this returns.
  virtual void write(const Handle& buffer, size_t offset, std::span<const std::byte> bytes) = 0;
  /// Starts all work so far, which may otherwise wait for more.
  virtual void submit() = 0;
  /// Stands for all work so far.
  virtual Handle mark() = 0;
  /// Waits for the work that `mark` stands for, or without one for all. The bytes last until the
  /// next `read`.
  virtual std::span<const std::byte> read(const Handle& buffer, size_t offset, size_t size,
                                          const Handle& mark) = 0;

  /// CUDA takes PTX, and OpenCL takes source.
  virtual Handle load(const std::string& code) = 0;
  virtual Handle find_kernel(const Handle& program, const char* name) = 0;
  /// Runs `blocks` blocks of `kThreads`. The kernel takes the buffers, and then one struct.
  /// With `early` it may start before those ahead of it end, as source/prelude.cl describes.
  virtual void launch(const Handle& kernel, size_t blocks, std::span<void* const> buffers,
                      std::span<const std::byte> arguments, bool early) = 0;

 protected:
  Info info_;
};

/// The first device that CUDA_VISIBLE_DEVICES leaves.
std::unique_ptr<Driver> open_cuda();

/// The first GPU with IEEE arithmetic whose name holds `wanted`, or else the first such device.
/// `flags` are further options for its compiler.
std::unique_ptr<Driver> open_opencl(const std::string& wanted, const std::string& flags);

}  // namespace kvgraft::device
