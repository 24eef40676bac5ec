#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace kvgraft::kernels {

/// Uninitialised, cache-aligned working memory that grows to its largest use.
class Scratch {
 public:
  /// Room for `count` values. It voids what earlier calls returned.
  template <class T>
  T* reserve(size_t count) {
    const size_t lines = (count * sizeof(T) + sizeof(Line) - 1) / sizeof(Line);
    if (lines > capacity_) {
      lines_ = std::make_unique_for_overwrite<Line[]>(lines);
      capacity_ = lines;
    }
    return reinterpret_cast<T*>(lines_.get());
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  std::unique_ptr<Line[]> lines_;
  size_t capacity_ = 0;
};

}  // namespace kvgraft::kernels
