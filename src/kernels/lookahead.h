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
  static constexpr size_t kLine = 64;

  /// Fetches nothing new.
  Lookahead() = default;

  /// Goes through `rows` runs of `width` bytes, which begin `stride` bytes apart, and `then` on
  /// with another, which must outlive this.
  Lookahead(const void* first, size_t rows, size_t width, size_t stride,
            const Lookahead* then = nullptr) {
    if (rows == 0) {
      go_on_with(then);
      return;
    }
    at_ = static_cast<const char*>(first);
    last_end_ = at_ + (rows - 1) * stride + width;
    row_end_ = width == stride ? last_end_ : at_ + width;
    gap_ = stride - width;
    stride_ = stride;
    then_ = then;
  }

  Lookahead(const void* first, size_t bytes) : Lookahead(first, 1, bytes, bytes) {}

  /// Sets the bytes of a step, which are at most a cache line, as they are at first.
  void set_pace(size_t bytes) { pace_ = std::min(bytes, kLine); }

  /// Takes steps from within a loop. It holds no more than fits in the registers.
  class Walk {
   public:
    explicit Walk(Lookahead& ahead) : ahead_(ahead) { resume(); }
    Walk(const Walk&) = delete;
    Walk& operator=(const Walk&) = delete;
    ~Walk() { ahead_.at_ = at_; }

    /// Steps beyond the end of a row are lost, so take no more at once than a row is long.
    template <size_t kSteps>
    void step() {
#pragma GCC unroll 16
      for (size_t i = 0; i < kSteps; ++i, at_ += pace_) __builtin_prefetch(at_);
      if (at_ >= ahead_.row_end_) [[unlikely]] {
        ahead_.end_row();
        resume();
      }
    }

   private:
    void resume() {
      at_ = ahead_.at_;
      pace_ = at_ != kNothing ? ahead_.pace_ : 0;
    }

    Lookahead& ahead_;
    const char* at_ = nullptr;
    size_t pace_ = 0;
  };

 private:
  void go_on_with(const Lookahead* next) {
    const size_t pace = pace_;
    *this = next != nullptr ? *next : Lookahead();
    pace_ = pace;
  }

  void end_row() {
    if (row_end_ == last_end_) return go_on_with(then_);
    at_ = row_end_ + gap_;
    row_end_ += stride_;
  }

  static constexpr char kNothing[2] = {};

  const char* at_ = kNothing;
  const char* row_end_ = kNothing + 1;
  const char* last_end_ = nullptr;
  size_t gap_ = 0;
  size_t stride_ = 0;
  size_t pace_ = kLine;
  const Lookahead* then_ = nullptr;
};

}  // namespace kvgraft::kernels
