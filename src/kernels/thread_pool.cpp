#include "kernels/thread_pool.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <optional>
#include <utility>

#include "base/default_floats.h"
#include "base/own_cpu.h"

namespace kvgraft::kernels {
namespace {

/// What an idle worker has yet to fetch.
struct Fetching {
  /// Half of a small second-level cache.
  static constexpr size_t kMostBytes = size_t{256} << 10;

  /// As much as memory delivers during a pause.
  void step() {
    for (int line = 0; line < 8 && at < end; ++line, at += 64) hwy::Prefetch(at);
  }

  const std::byte* at = nullptr;
  const std::byte* end = nullptr;
};

/// Waits until `value` is no longer `old`, and says whether it slept. The spin outlasts the gap
/// between two kernels.
bool await_change(const std::atomic<uint32_t>& value, uint32_t old, Fetching& fetching) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::microseconds(100);
  do {
    for (int i = 0; i < 16; ++i) {
      if (value.load(std::memory_order_acquire) != old) return false;
      fetching.step();
      hwy::Pause();
    }
  } while (Clock::now() < deadline);
  value.wait(old);
  return true;
}

/// Takes the first task of a share, or the last.
std::optional<uint32_t> claim(std::atomic<uint64_t>& share, bool first) {
  uint64_t range = share.load(std::memory_order_relaxed);
  while (static_cast<uint32_t>(range) < range >> 32) {
    const uint64_t rest = first ? range + 1 : range - (uint64_t{1} << 32);
    if (share.compare_exchange_weak(range, rest, std::memory_order_acquire)) {
      return static_cast<uint32_t>(first ? range : rest >> 32);
    }
  }
  return std::nullopt;
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : shares_(std::max<size_t>(1, threads)) {
  for (size_t self = 1; self < size(); ++self) {
    workers_.emplace_back([this, self](const std::stop_token& stop) { serve(stop, self); });
  }
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::share(size_t count, const void* task, Call call, std::span<const std::byte> next) {
  size_t first = 0;
  while (taken_.exchange(true, std::memory_order_acquire)) {
    call(task, first);
    if (++first == count) return;
  }
  count -= first;
  task_ = task;
  call_ = call;
  callers_cpu_.store(sched_getcpu(), std::memory_order_relaxed);
  if (!next.empty()) {
    next_.store(next.data(), std::memory_order_relaxed);
    next_share_.store(next.size() / size(), std::memory_order_relaxed);
  }
  unfinished_.store(static_cast<uint32_t>(count), std::memory_order_relaxed);
  for (size_t i = 0; i < size(); ++i) {
    const uint64_t begin = first + count * i / size();
    const uint64_t end = first + count * (i + 1) / size();
    shares_[i].range.store(end << 32 | begin, std::memory_order_release);
  }
  ++loops_;
  loops_.notify_all();

  work(0);
  Fetching nothing;
  while (const uint32_t left = unfinished_.load()) await_change(unfinished_, left, nothing);
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  taken_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::serve(const std::stop_token& stop, size_t self) {
  const DefaultFloats floats;
  const std::stop_callback wake(stop, [this] {
    ++loops_;
    loops_.notify_all();
  });
  const std::byte* next = nullptr;
  Fetching fetching;
  for (uint32_t seen = loops_; !stop.stop_requested(); seen = loops_) {
    work(self);
    if (const std::byte* latest = next_.load(std::memory_order_relaxed); latest != next) {
      next = latest;
      const size_t share = next_share_.load(std::memory_order_relaxed);
      fetching.at = next + self * share;
      fetching.end = fetching.at + std::min(share, Fetching::kMostBytes);
    }
    if (await_change(loops_, seen, fetching))
      leave_cpu(callers_cpu_.load(std::memory_order_relaxed));
  }
}

// A late worker may stray into the next loop. That is safe: a loop cannot end while one of its
// tasks is claimed, so `task_` is always that of the task just claimed.
void ThreadPool::work(size_t self) {
  uint32_t finished = 0;
  for (size_t i = 0; i < size(); ++i) {
    while (const auto task = claim(shares_[(self + i) % size()].range, i == 0)) {
      try {
        call_(task_, *task);
      } catch (...) {
        const std::scoped_lock lock(failure_mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
      ++finished;
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

}  // namespace kvgraft::kernels
