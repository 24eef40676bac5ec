#pragma once

#include <algorithm>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "device/shared_library.h"

namespace kvgraft::device {

/// NVRTC's options for a compute capability such as 80. `flags` are further ones.
inline std::vector<std::string> ptx_options(int capability, const std::string& flags = "") {
  std::istringstream words(flags);
  std::vector<std::string> options(std::istream_iterator<std::string>(words), {});
  // The defaults already keep subnormals, and round quotients and roots correctly.
  options.emplace_back(std::ranges::count(options, "-DFUSED") > 0 ? "--fmad=true" : "--fmad=false");
  options.emplace_back("--std=c++17");
  options.push_back("--gpu-architecture=compute_" + std::to_string(capability));
  return options;
}

inline std::string compile_to_ptx(const SharedLibrary& nvrtc, const std::string& source,
                                  const std::vector<std::string>& options) {
  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(), &std::string::c_str);

  void* program = nullptr;
  nvrtc.call("nvrtcCreateProgram", &program, source.c_str(), "kvgraft.cu", 0, nullptr, nullptr);
  const int status = nvrtc.call("nvrtcCompileProgram", program, static_cast<int>(pointers.size()),
                                pointers.data());
  const std::string getter = status == 0 ? "nvrtcGetPTX" : "nvrtcGetProgramLog";
  size_t size = 0;
  nvrtc.call((getter + "Size").c_str(), program, &size);
  std::string result(size, '\0');
  nvrtc.call(getter.c_str(), program, result.data());
  nvrtc.call("nvrtcDestroyProgram", &program);
  result.pop_back();  // Its size counts the terminator.
  if (status == 0) return result;
  throw Error(ErrorKind::Unavailable, "NVRTC cannot compile the kernels:\n" + result);
}

}  // namespace kvgraft::device
