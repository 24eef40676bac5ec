#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/hash.h"

namespace kvgraft::engine {

/// Passes on the result of a system call. Throws std::system_error if that failed.
template <class T>
T checked(T result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

/// An open file, for what base/file.h does not offer.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags)
      : number_(checked(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR))) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

  void write(ByteView bytes) const {
    while (!bytes.empty())
      bytes = bytes.subspan(checked(::write(number_, bytes.data(), bytes.size())));
  }

 private:
  int number_;
};

}  // namespace kvgraft::engine
