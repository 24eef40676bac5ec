// A libcuda.so.1 for machines with no GPU, which interprets PTX. It is compiled against NVIDIA's
// own header, so its functions have the real ones' names and parameters.
//
// SIMULATED_CAPABILITY is the device's compute capability; the default is 90.

#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <optional>
#include <stdexcept>
#include <utility>

#include "ptx.h"

namespace {

namespace ptx = kvgraft::test::ptx;
using Module = std::map<std::string, ptx::Kernel>;
using Graph = std::vector<std::function<void()>>;

constexpr size_t kMemory = size_t{1} << 30;

ptx::Memory memory;
uint64_t next_address = uint64_t{1} << 40;
std::optional<Graph> capturing;
thread_local CUcontext current = nullptr;
thread_local std::string last_error;

template <class Work>
CUresult in_context(const Work& work) try {
  if (current == nullptr) throw std::runtime_error("this thread has no context");
  work();
  return CUDA_SUCCESS;
} catch (const std::exception& error) {
  last_error = error.what();
  return CUDA_ERROR_UNKNOWN;
}

int capability() {
  const char* wanted = std::getenv("SIMULATED_CAPABILITY");
  return wanted != nullptr ? std::stoi(wanted) : 90;
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream /*stream*/) { return CUDA_SUCCESS; }
CUresult cuStreamDestroy(CUstream /*stream*/) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent /*event*/, CUstream /*stream*/) { return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent /*event*/) { return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent /*event*/) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph /*graph*/) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) { return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = last_error.c_str();
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) {
    *value = capability() / 10;
  } else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) {
    *value = capability() % 10;
  } else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) {
    *value = 4;
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, size, "PTX simulator");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  *context = reinterpret_cast<CUcontext>(&memory);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return in_context([&] { *free = *total = kMemory; });
}

// New memory holds NaNs, so that a result which depends on it shows.
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return in_context([&] {
    if (size == 0) throw std::runtime_error("an allocation is empty");
    *address = next_address += kMemory;
    memory[*address] = {std::vector<uint8_t>(size, 0xFF), std::vector<bool>(size)};
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&] { memory.erase(address); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream /*stream*/) {
  return in_context(
      [&] { std::memcpy(ptx::locate(memory, to, size, ptx::Use::HostWrite), from, size); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream /*stream*/) {
  return in_context(
      [&] { std::memcpy(to, ptx::locate(memory, from, size, ptx::Use::Read), size); });
}

CUresult cuMemAllocHost(void** address, size_t size) {
  return in_context([&] { *address = new char[size]; });
}

CUresult cuMemFreeHost(void* address) {
  return in_context([&] { delete[] static_cast<char*>(address); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return in_context([&] { *event = reinterpret_cast<CUevent>(&capturing); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return in_context([&] { *stream = reinterpret_cast<CUstream>(&capturing); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&] {
    const std::string text = static_cast<const char*>(image);
    const int target =
        std::stoi(text.substr(text.find(".target sm_") + std::strlen(".target sm_")));
    if (target > capability()) throw std::runtime_error("the PTX is for a later device");
    *module = reinterpret_cast<CUmodule>(new Module(ptx::parse(text)));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return in_context([&] { delete reinterpret_cast<Module*>(module); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context([&] {
    *function = reinterpret_cast<CUfunction>(&reinterpret_cast<Module*>(module)->at(name));
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  return in_context([&] {
    if (config->gridDimX == 0 ||
        config->gridDimY * config->gridDimZ * config->blockDimY * config->blockDimZ != 1 ||
        config->sharedMemBytes != 0 || config->hStream == nullptr || extra != nullptr) {
      throw std::runtime_error("a launch has a shape that we never ask for");
    }
    const auto* kernel = reinterpret_cast<ptx::Kernel*>(function);
    ptx::Launch launch{.blocks = config->gridDimX, .threads = config->blockDimX};
    for (const size_t size : kernel->parameter_sizes) {
      const auto* parameter = static_cast<const uint8_t*>(*parameters++);
      launch.parameters.insert(launch.parameters.end(), parameter, parameter + size);
    }
    launch.is_early = config->numAttrs == 1 &&
                      config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                      config->attrs->value.programmaticStreamSerializationAllowed == 1;
    const auto run = [kernel, launch] { ptx::run(*kernel, launch, memory); };
    capturing ? capturing->push_back(run) : run();
  });
}

CUresult cuStreamBeginCapture(CUstream /*stream*/, CUstreamCaptureMode /*mode*/) {
  return in_context([&] { capturing.emplace(); });
}

CUresult cuStreamEndCapture(CUstream /*stream*/, CUgraph* graph) {
  return in_context(
      [&] { *graph = reinterpret_cast<CUgraph>(new Graph(std::exchange(capturing, {}).value())); });
}

CUresult cuGraphInstantiate(CUgraphExec* runnable, CUgraph graph, unsigned long long /*flags*/) {
  return in_context([&] { *runnable = reinterpret_cast<CUgraphExec>(graph); });
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream /*stream*/) {
  return in_context([&] {
    for (const auto& run : *reinterpret_cast<Graph*>(runnable)) run();
  });
}

CUresult cuGraphExecDestroy(CUgraphExec runnable) {
  return in_context([&] { delete reinterpret_cast<Graph*>(runnable); });
}
