#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>

#include "kvgraft/error.h"

namespace kvgraft::device {

/// A vendor's library, loaded at run time so that building needs none of its files. It is never
/// unloaded, because drivers leave threads behind.
class SharedLibrary {
 public:
  /// Loads the first of `files` that there is. Throws Unavailable, with `complaint`, if none.
  SharedLibrary(std::initializer_list<const char*> files, const std::string& complaint) {
    for (const char* file : files) {
      handle_ = ::dlopen(file, RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
    }
    throw Error(ErrorKind::Unavailable, complaint);
  }

  /// The arguments must have the very sizes of the function's parameters: nothing converts them.
  template <class Result = int, class... Arguments>
  Result call(const char* function, Arguments... arguments) const {
    void* address = ::dlsym(handle_, function);
    if (address == nullptr) {
      throw Error(ErrorKind::Unavailable,
                  "the driver is too old: it lacks " + std::string(function));
    }
    return reinterpret_cast<Result (*)(Arguments...)>(address)(arguments...);
  }

 private:
  void* handle_ = nullptr;
};

/// The line of a compiler's log that tells what went wrong.
inline std::string first_error(const std::string& log) {
  const size_t found = log.find("error");
  const size_t start = found == std::string::npos ? 0 : log.rfind('\n', found) + 1;
  return log.substr(start, log.find_first_of(std::string("\n\0", 2), start) - start);
}

}  // namespace kvgraft::device
