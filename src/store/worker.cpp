#include "store/worker.h"

#include <utility>

#include "base/log.h"

namespace kvgraft::store {

Worker::Worker(uint64_t capacity)
    : capacity_(capacity), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

Worker::~Worker() = default;

void Worker::push(uint64_t weight, std::function<void()> job) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return weight_ == 0 || weight == 0 || weight_ + weight <= capacity_; });
  jobs_.push_back({weight, std::move(job)});
  weight_ += weight;
  ++pushed_;
  changed_.notify_all();
}

void Worker::wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [this, target = pushed_] { return done_ >= target; });
}

void Worker::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !jobs_.empty(); })) {
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    attempt(std::exchange(job.run, nullptr));
    lock.lock();
    weight_ -= job.weight;
    ++done_;
    changed_.notify_all();
  }
}

void Worker::attempt(const std::function<void()>& job) {
  try {
    job();
  } catch (const std::exception& error) {
    // A full disk fails every block of a long prompt in the same words.
    if (std::exchange(last_failure_, error.what()) != error.what()) {
      log::warn("state was not saved: {}", error.what());
    }
  }
}

}  // namespace kvgraft::store
