#include "support/faults.h"

#include <gtest/gtest.h>

#include "store/fake_model.h"
#include "store/repair.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

namespace fs = std::filesystem;
using store::BlockStore;

class StateFaultTest : public testing::TestWithParam<Fault> {
 protected:
  /// Has room for four full blocks.
  static StoreOptions tight(const TempDir& dir) { return {.dir = dir.path(), .budget = 480 << 10}; }

  void expect_sound(const StoreOptions& options) const {
    for (const Problem& problem : store::check_state(options).problems) {
      ADD_FAILURE() << problem.what;
    }
    BlockStore store(options);
    model.run(store, run_of(0, 600));
    EXPECT_EQ(model.stored(store, run_of(0, 600)), 600);
  }

  const FakeModel model{.row_sizes = {256, 64}, .recurrent = true};
};

TEST_P(StateFaultTest, CreatingWritingEvictingAndRemovingLeaveASoundStore) {
  at_each_io_call(GetParam(), 7, [&](const Faulty& faulty) {
    const TempDir dir;
    faulty([&] {
      BlockStore store(tight(dir));
      model.run(store, run_of(0, 300), "entry");
      model.run(store, run_of(0, 256));  // Replaces a block by one with a snapshot.
      model.run(store, run_of(0, 600));
      model.run(store, run_of(1000, 768));  // Evicts.
      store.remove_owners("", std::vector<std::string>{"entry"});
    });
    expect_sound(tight(dir));
  });
}

TEST_P(StateFaultTest, ThinningLeavesASoundStore) {
  const FakeModel sliding{
      .scope = store::Scope::of("sliding", ""), .row_sizes = {256, 8}, .window = 64};
  const TempDir full;
  {
    BlockStore store({.dir = full.path()});
    sliding.run(store, run_of(0, 1100));
  }
  at_each_io_call(GetParam(), 13, [&](const Faulty& faulty) {
    const TempDir dir;
    fs::copy(full.path(), dir.path(), fs::copy_options::recursive);
    faulty([&] { store::Disk(dir.path(), 400 << 10).trim(); });
    EXPECT_TRUE(store::check_state(tight(dir)).problems.empty());
    BlockStore store({.dir = dir.path()});
    sliding.stored(store, run_of(0, 1100));  // It expects every byte that it gets to be right.
  });
}

TEST_P(StateFaultTest, AnInterruptedRepairIsFinishedByTheNext) {
  at_each_io_call(GetParam(), 7, [&](const Faulty& faulty) {
    const TempDir dir;
    {
      BlockStore store(tight(dir));
      model.run(store, run_of(0, 600));
    }
    fs::resize_file(store::Paths(dir.path()).catalog(), 100);
    faulty([&] { store::check_state(tight(dir)); });
    store::check_state(tight(dir));
    {
      BlockStore store(tight(dir));
      EXPECT_EQ(model.stored(store, run_of(0, 600)), 600) << "sound blocks were thrown away";
    }
    expect_sound(tight(dir));
  });
}

INSTANTIATE_TEST_SUITE_P(, StateFaultTest,
                         testing::Values(Fault::OneError, Fault::DeadDisk, Fault::FullDisk,
                                         Fault::Kill));

}  // namespace
}  // namespace kvgraft::test
