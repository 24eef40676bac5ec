// CUDA's driver API, and NVRTC to compile for the very device at hand.

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <sstream>
#include <vector>

#include "device/driver.h"
#include "device/shared_library.h"
#include "device/source/arguments.h"

namespace kvgraft::device {
namespace {

class Nvrtc {
 public:
  std::string version() const {
    int major = 0;
    int minor = 0;
    library_.call("nvrtcVersion", &major, &minor);
    return std::to_string(major) + "." + std::to_string(minor);
  }

  /// `form` is "PTX" or "CUBIN".
  std::string compile(const std::string& source, const std::string& flags, int capability,
                      const std::string& form) const {
    std::istringstream words(flags);
    std::vector<std::string> options(std::istream_iterator<std::string>(words), {});
    // The defaults already keep subnormals, and round quotients and roots correctly.
    options.emplace_back(std::ranges::count(options, "-DFUSED") > 0 ? "--fmad=true"
                                                                    : "--fmad=false");
    options.emplace_back("--std=c++17");
    options.push_back("--gpu-architecture=sm_" + std::to_string(capability));
    std::vector<const char*> pointers(options.size());
    std::ranges::transform(options, pointers.begin(), &std::string::c_str);

    void* program = nullptr;
    library_.call("nvrtcCreateProgram", &program, source.c_str(), "kvgraft.cu", 0, nullptr,
                  nullptr);
    const int status = library_.call("nvrtcCompileProgram", program,
                                     static_cast<int>(pointers.size()), pointers.data());
    const std::string getter = "nvrtcGet" + (status == 0 ? form : "ProgramLog");
    size_t size = 0;
    library_.call((getter + "Size").c_str(), program, &size);
    std::string result(size, '\0');
    library_.call(getter.c_str(), program, result.data());
    library_.call("nvrtcDestroyProgram", &program);
    if (status == 0) return result;
    throw Error(ErrorKind::Unavailable,
                "NVRTC " + version() + " cannot compile the kernels: " + first_error(result));
  }

 private:
  SharedLibrary library_{
      {"libnvrtc.so.13", "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so"},
      "found no NVRTC (libnvrtc.so.12 or 13), which comes with the CUDA toolkit"};
};

class Cuda final : public Driver {
 public:
  Cuda() {
    constexpr int kMajor = 75;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, and then MINOR.
    constexpr int kFirstWithByteDots = 61;
    std::array<char, 256> name{};
    int major = 0;
    int minor = 0;
    int version = 0;
    check("cuInit", 0U);
    check("cuDeviceGet", &device_, 0);
    check("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device_);
    check("cuDeviceGetAttribute", &major, kMajor, device_);
    check("cuDeviceGetAttribute", &minor, kMajor + 1, device_);
    check("cuDriverGetVersion", &version);
    capability_ = 10 * major + minor;
    info_.name = std::string("cuda:") + name.data();
    info_.version = "CUDA " + std::to_string(version) + ", NVRTC " + nvrtc_.version();
    if (capability_ < kFirstWithByteDots) {
      throw Error(ErrorKind::Unavailable, info_.name + " is older than compute capability 6.1");
    }
    check("cuDevicePrimaryCtxRetain", &context_, device_);
    size_t total = 0;
    run("cuMemGetInfo_v2", &info_.memory, &total);
  }

  ~Cuda() override { library_.call("cuDevicePrimaryCtxRelease_v2", device_); }

  Handle allocate(size_t size) override {
    void* memory = nullptr;
    run("cuMemAlloc_v2", &memory, size);
    return own(memory, "cuMemFree_v2");
  }

  // From memory that is not page-locked, the driver has taken the bytes when it returns.
  void write(const Handle& buffer, size_t offset, std::span<const std::byte> bytes) override {
    run("cuMemcpyHtoDAsync_v2", address(buffer, offset), bytes.data(), bytes.size(), nullptr);
  }

  void read(const Handle& buffer, size_t offset, std::span<std::byte> bytes) override {
    run("cuMemcpyDtoH_v2", bytes.data(), address(buffer, offset), bytes.size());
  }

  Handle compile(const std::string& source, const std::string& flags) override {
    void* module = nullptr;
    run("cuModuleLoadData", &module, nvrtc_.compile(source, flags, capability_, "CUBIN").data());
    return own(module, "cuModuleUnload");
  }

  Handle find_kernel(const Handle& program, const char* name) override {
    void* function = nullptr;
    run("cuModuleGetFunction", &function, program.get(), name);
    return {program, function};
  }

  void launch(const Handle& kernel, size_t blocks, std::span<void* const> buffers,
              std::span<const std::byte> arguments) override {
    parameters_.clear();
    for (void* const& buffer : buffers) parameters_.push_back(static_cast<const void*>(&buffer));
    parameters_.push_back(arguments.data());
    run("cuLaunchKernel", kernel.get(), static_cast<unsigned>(blocks), 1U, 1U, unsigned{kThreads},
        1U, 1U, 0U, nullptr, parameters_.data(), nullptr);
  }

 private:
  static uintptr_t address(const Handle& buffer, size_t offset) {
    return reinterpret_cast<uintptr_t>(buffer.get()) + offset;
  }

  template <class... Arguments>
  void check(const char* function, Arguments... arguments) const {
    const int status = library_.call(function, arguments...);
    if (status == 0) return;
    const char* reason = nullptr;
    library_.call("cuGetErrorString", status, &reason);
    throw Error(ErrorKind::Unavailable, "CUDA's " + std::string(function) + " failed: " +
                                            (reason != nullptr ? reason : std::to_string(status)));
  }

  // Each thread has a current context of its own, and we are called from several.
  template <class... Arguments>
  void run(const char* function, Arguments... arguments) const {
    check("cuCtxSetCurrent", context_);
    check(function, arguments...);
  }

  Handle own(void* object, const char* release) const {
    return {object, [this, release](void* it) {
              library_.call("cuCtxSetCurrent", context_);
              library_.call("cuCtxSynchronize");
              library_.call(release, it);
            }};
  }

  SharedLibrary library_{{"libcuda.so.1"}, "found no NVIDIA driver (libcuda.so.1)"};
  Nvrtc nvrtc_;
  int device_ = 0;
  int capability_ = 0;
  void* context_ = nullptr;
  std::vector<const void*> parameters_;
};

}  // namespace

std::unique_ptr<Driver> open_cuda() { return std::make_unique<Cuda>(); }

std::string compile_to_ptx(const std::string& source, const std::string& flags, int capability) {
  std::string ptx = Nvrtc().compile(source, flags, capability, "PTX");
  ptx.pop_back();  // Its size counts the terminator.
  return ptx;
}

}  // namespace kvgraft::device
