#include <gmock/gmock.h>
#include <sys/resource.h>

#include <fstream>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/engine.h"
#include "support/paths.h"

namespace kvgraft::engine {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

constexpr uint64_t kMiB = 1 << 20;

ModelOptions slots_of(int slots, int context) {
  return {.threads = 1, .context = context, .parallel = slots};
}

TEST(MemoryLimit, IsTheLowestOfAGroupAndItsAncestorsInEitherVersion) {
  const test::TempDir root;
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const uint64_t machine = memory_limit(root.path());
  write("proc/self/cgroup", "4:memory:/pod/box\n3:cpu,cpuacct:/\n0::/user/shell\n");
  write("sys/fs/cgroup/user/shell/memory.max", "max\n");
  EXPECT_EQ(memory_limit(root.path()), machine);
  write("sys/fs/cgroup/user/memory.max", "9000\n");
  EXPECT_EQ(memory_limit(root.path()), 9000U);
  // A container sees its own group as the top.
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(memory_limit(root.path()), 7000U);
}

TEST(UsableCores, AreThePhysicalOnesWithinTheQuota) {
  const test::TempDir root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const std::vector<int> cpus = {0, 1, 2, 3, 4, 5, 6, 7};
  EXPECT_EQ(usable_cores(cpus, root.path()), 8);
  for (const int cpu : cpus) {
    write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
          fmt::format("{},{}\n", cpu % 4, cpu % 4 + 4));
  }
  EXPECT_EQ(usable_cores(cpus, root.path()), 4);
  EXPECT_EQ(usable_cores(std::vector{1, 5, 6}, root.path()), 2);

  write("proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/pod\n0::/user/shell\n");
  write("sys/fs/cgroup/user/shell/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(usable_cores(cpus, root.path()), 4);
  write("sys/fs/cgroup/user/cpu.max", "350000 100000\n");
  EXPECT_EQ(usable_cores(cpus, root.path()), 3);
  write("sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(usable_cores(cpus, root.path()), 1);
}

TEST(MemoryGuard, SaysWhatWouldFit) {
  const auto advice = [](uint64_t room) {
    return explain_shortage(8192, 4, room * kMiB, [](size_t tokens) {
      return Footprint{.weights = 1000 * kMiB, .slot = tokens * kMiB / 8};
    });
  };
  EXPECT_THAT(advice(4100), EndsWith(": -c 4096 or --parallel 3 would fit"));
  EXPECT_THAT(advice(1600), EndsWith(": -c 1024 would fit"));
  EXPECT_THAT(advice(1100), EndsWith(": -c 512 with --parallel 1 would fit"));
  EXPECT_THAT(advice(1000), EndsWith(": only a smaller model would fit"));
}

TEST(MemoryGuard, CountsWeightsRowsAndRecurrentState) {
  const std::filesystem::path model = test::tiny_model("qwen35");
  Engine engine(model, slots_of(2, 1024));
  size_t state = engine.cache().snapshot_bytes();
  for (const size_t row : engine.cache().row_sizes()) state += 1024 * row;
  const Footprint& footprint = engine.context().footprint();
  EXPECT_NEAR(footprint.slot, state, 2048);  // A slot also has a row of logits.
  EXPECT_NEAR(footprint.weights, file_size(model), 20'000);
  EXPECT_GT(footprint.buffers, 0U);
}

TEST(MemoryGuard, RefusesWhatOtherModelsLeaveNoRoomFor) {
  Reservation others;
  ASSERT_TRUE(others.take(Reservation::room() - 200 * kMiB));
  for (const ModelOptions& options : {slots_of(64, 4096), slots_of(256, 1 << 22)}) {
    try {
      const Engine engine(test::tiny_model(), options);
      ADD_FAILURE() << "it was loaded";
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Unavailable);
      EXPECT_THAT(error.what(), HasSubstr(": -c "));
    }
  }
  EXPECT_NO_THROW(Engine(test::tiny_model(), slots_of(4, 4096)));
  EXPECT_EQ(Reservation::room(), 200 * kMiB);
}

TEST(Slots, TakeNoMemoryUntilTheyFill) {
  const auto pages_touched = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<uint64_t>(usage.ru_minflt);
  };
  const uint64_t before = pages_touched();
  Engine engine(test::tiny_model("gemma3"), slots_of(64, 4096));
  const uint64_t reserved = 64 * engine.context().footprint().slot;
  EXPECT_LT((pages_touched() - before) * getpagesize(), reserved / 2);
}

}  // namespace
}  // namespace kvgraft::engine
