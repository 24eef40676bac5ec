#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>

namespace kvgraft {

/// Uninitialised bytes. Large buffers ask for huge pages: on 4 KiB pages, the faults of a first
/// touch cost more than filling them.
class Buffer {
 public:
  explicit Buffer(size_t size = 0);

  std::span<std::byte> bytes() { return {data_.get(), size_}; }
  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<std::byte, void (*)(void*)> data_{nullptr, std::free};
  size_t size_;
};

}  // namespace kvgraft
