#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

namespace kvgraft::store {

/// Runs jobs in order on a thread of its own. A job's failure is a warning. Thread-safe.
class Worker {
 public:
  /// `capacity` bounds the total weight of the jobs that are not yet done.
  explicit Worker(uint64_t capacity);
  /// Runs what is left.
  ~Worker();

  /// Waits while the queue is full.
  void push(uint64_t weight, std::function<void()> job);

  /// Waits for the jobs that were pushed before this call, for at most `patience`.
  void wait(std::chrono::milliseconds patience = std::chrono::hours(24));

 private:
  struct Job {
    uint64_t weight;
    std::function<void()> run;
  };

  void serve(const std::stop_token& stop);
  void attempt(const std::function<void()>& job);

  const uint64_t capacity_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job> jobs_;
  uint64_t weight_ = 0;
  uint64_t pushed_ = 0;
  uint64_t done_ = 0;
  std::string last_failure_;
  std::jthread thread_;
};

}  // namespace kvgraft::store
