#pragma once

#include <algorithm>
#include <cstddef>

namespace kvgraft::kernels {

/// Takes a cache line away from the other cores, so that a later store need not wait for that.
inline void fetch_for_writing(const void* address) {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(address));  // The builtin needs a target that Highway lacks.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Fetches rows from memory ahead of their use, at the pace of the arithmetic. A burst of
/// prefetches stalls the CPU or is dropped, and its own prefetcher stops at each page.
class Lookahead {
 public:
  /// Fetches nothing new.
  Lookahead() = default;

  /// Goes through `rows` runs of `width` bytes, which begin `stride` bytes apart.
  Lookahead(const void* first, size_t rows, size_t width, size_t stride) {
    if (rows == 0) return;
    const bool is_one_run = width == stride;
    at_ = static_cast<const char*>(first);
    last_end_ = at_ + (rows - 1) * stride + width;
    row_end_ = is_one_run ? last_end_ : at_ + width;
    gap_ = stride - width;
    stride_ = stride;
    half_pace_ = kLine;
  }

  Lookahead(const void* first, size_t bytes) : Lookahead(first, 1, bytes, bytes) {}

  /// Lowers the bytes of a `step`, which are two cache lines at first.
  void set_pace(size_t bytes) { half_pace_ = std::min(half_pace_, (bytes + 1) / 2); }

  void step() {
    __builtin_prefetch(at_);
    __builtin_prefetch(at_ + half_pace_);
    at_ += 2 * half_pace_;
    if (at_ >= row_end_) [[unlikely]] {
      if (row_end_ == last_end_) *this = {};
      at_ += gap_;
      row_end_ += stride_;
    }
  }

 private:
  static constexpr size_t kLine = 64;
  static constexpr char kNothing[2] = {};

  const char* at_ = kNothing;
  const char* row_end_ = kNothing + 1;
  const char* last_end_ = nullptr;
  size_t gap_ = 0;
  size_t stride_ = 0;
  size_t half_pace_ = 0;
};

}  // namespace kvgraft::kernels
