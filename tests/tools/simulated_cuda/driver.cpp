// A libcuda.so.1 for machines with no GPU, which interprets PTX. It is compiled against NVIDIA's
// own header, so its functions have the real ones' names and parameters.
//
// A module must have been compiled with -lineinfo, which leaves its PTX inside it.
// SIMULATED_CAPABILITY is the device's compute capability; the default is 90.

#include <cuda.h>
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <stdexcept>

#include "ptx.h"

namespace {

namespace ptx = kvgraft::test::ptx;
using Module = std::map<std::string, ptx::Kernel>;

constexpr size_t kMemory = size_t{1} << 30;

ptx::Memory memory;
uint64_t next_address = uint64_t{1} << 40;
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

std::string ptx_in(const char* image) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(image);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + header->e_shoff),
                           header->e_shnum);
  const char* names = image + sections[header->e_shstrndx].sh_offset;
  for (const Elf64_Shdr& section : sections) {
    if (std::strcmp(names + section.sh_name, ".nv_debug_ptx_txt") != 0) continue;
    std::string text(image + section.sh_offset, section.sh_size);
    std::ranges::replace(text, '\0', '\n');
    return text;
  }
  throw std::runtime_error("the simulator needs KVGRAFT_DEVICE_FLAGS=-lineinfo");
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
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
  const char* wanted = std::getenv("SIMULATED_CAPABILITY");
  const int capability = wanted != nullptr ? std::stoi(wanted) : 90;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) {
    *value = capability / 10;
  } else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) {
    *value = capability % 10;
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
    memory[*address].assign(size, 0xFF);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&] { memory.erase(address); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream /*stream*/) {
  return in_context([&] { std::memcpy(ptx::locate(memory, to, size), from, size); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return in_context([&] { std::memcpy(to, ptx::locate(memory, from, size), size); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&] {
    *module =
        reinterpret_cast<CUmodule>(new Module(ptx::parse(ptx_in(static_cast<const char*>(image)))));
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

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void** parameters, void** extra) {
  return in_context([&] {
    if (blocks == 0 || blocks_y * blocks_z * threads_y * threads_z != 1 || shared_bytes != 0 ||
        stream != nullptr || extra != nullptr) {
      throw std::runtime_error("a launch has a shape that we never ask for");
    }
    ptx::run(*reinterpret_cast<ptx::Kernel*>(function), blocks, threads, parameters, memory);
  });
}
