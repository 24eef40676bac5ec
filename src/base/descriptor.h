#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <span>
#include <system_error>
#include <utility>

namespace kvgraft {

/// Passes on the result of a system call. Throws std::system_error if that failed.
template <class T>
T or_errno(T result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

/// An owned file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  /// Opens a file, which is private if it is new. Throws std::system_error.
  Descriptor(const std::filesystem::path& path, int flags)
      : number_(or_errno(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR))) {
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const { return number_; }

  /// Writes all of `bytes`. Throws std::system_error.
  void write(std::span<const std::byte> bytes) const {
    while (!bytes.empty())
      bytes = bytes.subspan(or_errno(::write(number_, bytes.data(), bytes.size())));
  }

 private:
  int number_;
};

}  // namespace kvgraft
