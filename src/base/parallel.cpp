#include "base/parallel.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>
#include <set>
#include <vector>

#include "base/control_groups.h"

namespace kvgraft {

int usable_cores(std::span<const int> cpus, const std::filesystem::path& root) {
  std::set<int> cores;  // Each by the first of its hardware threads.
  for (int cpu : cpus) {
    std::ifstream(root / fmt::format("sys/devices/system/cpu/cpu{}/topology", cpu) /
                  "thread_siblings_list") >>
        cpu;
    cores.insert(cpu);
  }
  auto count = static_cast<int64_t>(cores.size());
  for (const std::filesystem::path& group : control_groups("cpu", root)) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) count = std::min(count, quota / period);
  }
  return static_cast<int>(std::max<int64_t>(count, 1));
}

int available_cores() {
  static const int count = [] {
    cpu_set_t allowed;
    const bool is_known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
    const auto most =
        is_known ? CPU_SETSIZE : static_cast<int>(std::thread::hardware_concurrency());
    std::vector<int> cpus;
    for (int cpu = 0; cpu < most; ++cpu) {
      if (!is_known || CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
    return usable_cores(cpus, "/");
  }();
  return count;
}

void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    try {
      for (size_t i = next++; i < count; i = next++) job(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(threads, count); ++i) {
    helpers.push_back(run_beside(drain));
  }
  drain();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace kvgraft
