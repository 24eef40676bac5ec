// OpenCL 1.2, through whichever loader the machine has.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "device/driver.h"
#include "device/shared_library.h"
#include "device/source/arguments.h"

namespace kvgraft::device {
namespace {

// From CL/cl.h.
constexpr uint64_t kTypeCpu = 1 << 1;
constexpr uint64_t kTypeGpu = 1 << 2;
constexpr uint64_t kTypeAll = 0xFFFFFFFF;
constexpr uint64_t kReadWrite = 1;
constexpr uint64_t kSubnormalsAndExactDivision = 1 << 0 | 1 << 7;
constexpr uint32_t kDeviceType = 0x1000;
constexpr uint32_t kComputeUnits = 0x1002;
constexpr uint32_t kLargestBuffer = 0x1010;
constexpr uint32_t kFloatConfig = 0x101B;
constexpr uint32_t kGlobalMemory = 0x101F;
constexpr uint32_t kDeviceName = 0x102B;
constexpr uint32_t kDriverVersion = 0x102D;
constexpr uint32_t kDeviceVersion = 0x102F;
constexpr uint32_t kBuildLog = 0x1183;

class OpenCl final : public Driver {
 public:
  OpenCl(const std::string& wanted, const std::string& flags) : device_(choose(wanted)) {
    options_ += flags;
    if ((number(device_, kDeviceType) & kTypeCpu) != 0) options_ += " -DON_CPU";
    // Only there does a compiler offer its integer dot product.
    if (text(device_, kDeviceVersion).starts_with("OpenCL 3")) options_ += " -cl-std=CL3.0";
    info_ = {.name = "opencl:" + text(device_, kDeviceName),
             .version = text(device_, kDeviceVersion) + ", " + text(device_, kDriverVersion) +
                        ", " + options_,
             .memory = number(device_, kGlobalMemory),
             .processors = number(device_, kComputeUnits)};
    context_ =
        create("clCreateContext", "clReleaseContext", nullptr, 1U, &device_, nullptr, nullptr);
    queue_ = create("clCreateCommandQueue", "clReleaseCommandQueue", context_.get(), device_,
                    uint64_t{0});
  }

  ~OpenCl() override { library_.call("clFinish", queue_.get()); }

  Handle allocate(size_t size) override {
    if (const size_t most = number(device_, kLargestBuffer); size > most) {
      throw Error(ErrorKind::Unavailable,
                  "a buffer of " + std::to_string(size >> 20) + " MiB does not fit on " +
                      info_.name + ", whose largest is " + std::to_string(most >> 20) + " MiB");
    }
    return create("clCreateBuffer", "clReleaseMemObject", context_.get(), kReadWrite, size,
                  nullptr);
  }

  void write(const Handle& buffer, size_t offset, std::span<const std::byte> bytes) override {
    check("clEnqueueWriteBuffer", queue_.get(), buffer.get(), 1U, offset, bytes.size(),
          bytes.data(), 0U, nullptr, nullptr);
  }

  void submit() override { check("clFlush", queue_.get()); }

  Handle mark() override { return nullptr; }

  std::span<const std::byte> read(const Handle& buffer, size_t offset, size_t size,
                                  const Handle& /*mark*/) override {
    landing_.resize(std::max(landing_.size(), size));
    check("clEnqueueReadBuffer", queue_.get(), buffer.get(), 1U, offset, size, landing_.data(), 0U,
          nullptr, nullptr);
    return std::span(landing_).first(size);
  }

  Handle load(const std::string& code) override {
    const char* lines = code.c_str();
    Handle program = create("clCreateProgramWithSource", "clReleaseProgram", context_.get(), 1U,
                            &lines, nullptr);
    const int status = library_.call("clBuildProgram", program.get(), 1U, &device_,
                                     options_.c_str(), nullptr, nullptr);
    if (status == 0) return program;
    const std::string log = query("clGetProgramBuildInfo", program.get(), device_, kBuildLog);
    throw Error(ErrorKind::Unavailable,
                info_.name + " cannot compile the kernels: " + first_error(log));
  }

  Handle find_kernel(const Handle& program, const char* name) override {
    return create("clCreateKernel", "clReleaseKernel", program.get(), name);
  }

  void launch(const Handle& kernel, size_t blocks, std::span<void* const> buffers,
              std::span<const std::byte> arguments, bool /*early*/) override {
    uint32_t index = 0;
    for (void* const& buffer : buffers) {
      check("clSetKernelArg", kernel.get(), index++, sizeof(void*), &buffer);
    }
    check("clSetKernelArg", kernel.get(), index, arguments.size(), arguments.data());
    const size_t threads = kThreads;
    const size_t all = blocks * threads;
    check("clEnqueueNDRangeKernel", queue_.get(), kernel.get(), 1U, nullptr, &all, &threads, 0U,
          nullptr, nullptr);
  }

 private:
  static void check_status(const char* function, int status) {
    if (status == 0) return;
    throw Error(ErrorKind::Unavailable,
                "OpenCL's " + std::string(function) + " failed with " + std::to_string(status));
  }

  template <class... Arguments>
  void check(const char* function, Arguments... arguments) const {
    check_status(function, library_.call(function, arguments...));
  }

  template <class... Arguments>
  Handle create(const char* function, const char* release, Arguments... arguments) const {
    int status = 0;
    void* object = library_.call<void*>(function, arguments..., &status);
    check_status(function, status);
    return {object, [library = library_, release](void* it) { library.call(release, it); }};
  }

  template <class... Arguments>
  std::string query(const char* function, Arguments... arguments) const {
    size_t size = 0;
    check(function, arguments..., size_t{0}, nullptr, &size);
    std::string answer(size, '\0');
    check(function, arguments..., size, answer.data(), nullptr);
    return answer.substr(0, answer.find('\0'));
  }

  std::string text(void* device, uint32_t name) const {
    return query("clGetDeviceInfo", device, name);
  }

  uint64_t number(void* device, uint32_t name) const {
    uint64_t value = 0;
    check("clGetDeviceInfo", device, name, sizeof value, &value, nullptr);
    return value;
  }

  /// Empty if the call fails, as it does where there is nothing to list.
  template <class... Arguments>
  std::vector<void*> list(const char* function, Arguments... arguments) const {
    constexpr uint32_t kMost = 64;
    std::vector<void*> found(kMost);
    uint32_t count = 0;
    library_.call(function, arguments..., kMost, found.data(), &count);
    found.resize(std::min(count, kMost));
    return found;
  }

  void* choose(const std::string& wanted) const {
    void* chosen = nullptr;
    std::string others;
    for (void* platform : list("clGetPlatformIDs")) {
      for (void* device : list("clGetDeviceIDs", platform, kTypeAll)) {
        const std::string name = text(device, kDeviceName);
        const bool exact = (~number(device, kFloatConfig) & kSubnormalsAndExactDivision) == 0;
        if (!exact || name.find(wanted) == std::string::npos) {
          others += "; there is " + name + (exact ? "" : ", which lacks IEEE arithmetic");
        } else if ((number(device, kDeviceType) & kTypeGpu) != 0) {
          return device;
        } else if (chosen == nullptr) {
          chosen = device;
        }
      }
    }
    if (chosen != nullptr) return chosen;
    throw Error(ErrorKind::Unavailable,
                "found no OpenCL device" + (wanted.empty() ? "" : " named " + wanted) + others);
  }

  SharedLibrary library_{{"libOpenCL.so.1"}, "found no OpenCL loader (libOpenCL.so.1)"};
  void* device_;
  std::string options_ = "-w -cl-fp32-correctly-rounded-divide-sqrt ";
  Handle context_;
  Handle queue_;
  std::vector<std::byte> landing_;
};

}  // namespace

std::unique_ptr<Driver> open_opencl(const std::string& wanted, const std::string& flags) {
  return std::make_unique<OpenCl>(wanted, flags);
}

}  // namespace kvgraft::device
