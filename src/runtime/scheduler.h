#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "runtime/job.h"
#include "runtime/slots.h"

namespace kvgraft::runtime {

/// The one thread that runs the model. In each round, every job that is replying gains a token,
/// and one job computes a part of its prompt, unless the replies are still owed their share of the
/// time. It never touches the disk, nor calls a caller back.
class Scheduler {
 public:
  /// `prefill_step` is the most tokens of a prompt to compute at once.
  Scheduler(engine::Engine& engine, Slots& slots, size_t prefill_step);

  /// Runs a job, which must have its slot, until it posts `Ended`.
  void submit(std::shared_ptr<Job> job);

  /// Call this after taking from a job's mailbox, or abandoning it: it may have been resting.
  void wake();

 private:
  void run(const std::stop_token& stop);
  bool wait_for_work(const std::stop_token& stop);
  bool decode();
  void prefill(bool others_wait);
  std::vector<Job*> gather_group(std::span<Job* const> by_slot, size_t first);
  void compute(std::span<Job* const> group, int first_slot, size_t most);

  engine::Context& context_;
  Slots& slots_;
  const size_t prefill_step_;
  const bool can_batch_;
  StepCosts costs_;
  std::list<std::shared_ptr<Job>> running_;  ///< In the order in which they next prefill.

  std::mutex mutex_;
  std::condition_variable_any woken_;
  std::vector<std::shared_ptr<Job>> submitted_;
  std::jthread thread_;
};

}  // namespace kvgraft::runtime
