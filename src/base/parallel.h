#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <future>
#include <span>

#include "base/own_cpu.h"

namespace kvgraft {

/// How many threads of this process can compute at once: one for each physical core among `cpus`,
/// within the quota of its control groups. `root` stands for "/".
int usable_cores(std::span<const int> cpus, const std::filesystem::path& root);
/// The same, for the CPUs that the process could run on when it first asked.
int available_cores();

/// Runs `job` on a new thread, which starts on another CPU than the caller's if it can.
template <class Job>
auto run_beside(Job job) {
  auto result = std::async(std::launch::async, [cpu = sched_getcpu(), job = std::move(job)] {
    leave_cpu(cpu);
    return job();
  });
  sched_yield();  // Lets it move.
  return result;
}

/// Calls `job` with 0 to `count` - 1 on up to `threads` threads, the caller's among them. After a
/// job throws no more are started, and the exception is rethrown.
void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& job);

}  // namespace kvgraft
