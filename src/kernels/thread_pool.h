#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "kernels/for_each.h"

namespace kvgraft::kernels {

/// Runs loops of short tasks, thousands of loops a second.
///
/// A loop has no barrier: the caller waits only for tasks that have begun, so a worker that lost
/// its core to another process holds up one task at most. Idle threads spin briefly, then sleep.
///
/// Any number of threads may call it at once. The workers help one of them at a time, while the
/// others run their own tasks, so a small model never waits behind a large one's long loop.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  size_t size() const { return shares_.size(); }

  /// Calls `task(i)` for each i in [0, count), and throws what the first failing task threw. No
  /// task is still running when it returns or throws.
  ///
  /// `next` is memory that a later loop will go through in order. Workers fetch the start of their
  /// shares of it while they are idle. It need not stay valid.
  template <class Task>
  void run(size_t count, const Task& task, std::span<const std::byte> next = {}) {
    if (count > 1 && size() > 1) {
      share(count, &task, [](const void* t, size_t i) { (*static_cast<const Task*>(t))(i); }, next);
    } else {
      for (size_t i = 0; i < count; ++i) task(i);
    }
  }

  /// Like `run`, for items too light to be a task each. An item touches about `weight` numbers.
  template <class Item>
  void for_each(size_t count, size_t weight, const Item& item) {
    for_each_run(count, weight, [&](size_t first, size_t end) {
      for (size_t i = first; i < end; ++i) item(i);
    });
  }

  /// The same, with one call of `items(first, end)` for each task.
  template <class Items>
  void for_each_run(size_t count, size_t weight, const Items& items) {
    constexpr size_t kWeightOfTask = 16384;
    const size_t step = std::max<size_t>(1, kWeightOfTask / std::max<size_t>(1, weight));
    run((count + step - 1) / step,
        [&](size_t task) { items(task * step, std::min(count, (task + 1) * step)); });
  }

 private:
  using Call = void (*)(const void* task, size_t index);

  /// A thread's own run of tasks, as `end << 32 | next`. Consecutive tasks read consecutive memory,
  /// so each thread finishes its own run before it helps with the others, from their ends.
  struct alignas(64) Share {
    std::atomic<uint64_t> range = 0;
  };

  void share(size_t count, const void* task, Call call, std::span<const std::byte> next);
  void serve(const std::stop_token& stop, size_t self);
  void work(size_t self);

  std::vector<Share> shares_;
  alignas(64) std::atomic<bool> taken_ = false;  ///< Whether a caller has the workers.
  alignas(64) std::atomic<uint32_t> loops_ = 0;
  const void* task_ = nullptr;
  Call call_ = nullptr;
  std::atomic<int> callers_cpu_ = -1;
  std::atomic<const std::byte*> next_ = nullptr;
  std::atomic<size_t> next_share_ = 0;  ///< Bytes of `next_` for each thread.
  alignas(64) std::atomic<uint32_t> unfinished_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

inline ForEach on(ThreadPool& pool) {
  return [&pool](size_t count, size_t weight, const auto& item) {
    pool.for_each(count, weight, item);
  };
}

}  // namespace kvgraft::kernels
