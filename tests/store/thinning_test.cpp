// Under a tight budget, sliding rows and snapshots go before any whole block does.

#include <gtest/gtest.h>

#include "store/fake_model.h"
#include "store/repair.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

using store::BlockStore;

class ThinningTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(store::check_state(options).problems.empty()); }

  TempDir dir;
  /// A whole block has 132K, and a thin one 8K. Six whole ones fit.
  StoreOptions options{.dir = dir.path(), .budget = 1300 << 10};
  FakeModel model{.row_sizes = {256, 16, 240}, .window = 300};
};

TEST_F(ThinningTest, APromptFarBeyondTheBudgetResumesAtItsEnd) {
  BlockStore store(options);
  model.run(store, run_of(0, 4000));
  EXPECT_EQ(model.stored(store, run_of(0, 4100)), 4000);
  EXPECT_EQ(model.stored(store, run_of(0, 3999)), 3999);
  EXPECT_EQ(model.stored(store, run_of(0, 2000)), 0) << "its window is gone";
  EXPECT_LE(bytes_under(dir.path()), options.budget);

  model.run(store, run_of(0, 700));
  EXPECT_EQ(model.stored(store, run_of(0, 700)), 700) << "thin blocks are made whole again";
}

TEST_F(ThinningTest, NothingIsThinnedWhileThereIsRoom) {
  BlockStore store({.dir = dir.path()});
  model.run(store, run_of(0, 2000));
  EXPECT_EQ(model.stored(store, run_of(0, 900)), 900);
}

TEST_F(ThinningTest, TheEndsOfMessagesAndOfOtherPromptsOutlastTheRowsBetween) {
  options.budget = 2 << 20;
  BlockStore store(options);
  model.run(store, run_of(10000, 600));
  model.run(store, run_of(0, 1400));
  model.run(store, run_of(0, 4000));
  EXPECT_EQ(model.stored(store, run_of(10000, 600)), 600);
  EXPECT_EQ(model.stored(store, run_of(0, 1400) + run_of(9000, 5)), 1400);
  EXPECT_EQ(model.stored(store, run_of(0, 4000)), 4000);
}

TEST_F(ThinningTest, ALongChatGivesUpItsEarlyTurnsRatherThanItsLatest) {
  BlockStore store(options);
  for (size_t turn = 1; turn <= 12; ++turn) {
    EXPECT_EQ(model.run(store, run_of(0, 250 * turn)), 250 * (turn - 1));
  }
}

TEST_F(ThinningTest, BlocksFromBeforeTheWindowWasKnownAreThinnedToo) {
  {
    BlockStore roomy({.dir = dir.path()});
    FakeModel{.row_sizes = model.row_sizes}.run(roomy, run_of(0, 3000));
  }
  BlockStore store(options);
  EXPECT_EQ(model.run(store, run_of(0, 3100)), 3000);
  EXPECT_EQ(model.stored(store, run_of(0, 3100)), 3100);
  EXPECT_LE(bytes_under(dir.path()), options.budget);
  EXPECT_EQ(FakeModel{.row_sizes = model.row_sizes}.stored(store, run_of(0, 3100)), 0)
      << "a reader that needs all rows gets none from a thin chain";
}

TEST_F(ThinningTest, SnapshotsGoTheSameWay) {
  model = {.recurrent = true, .snapshots_everywhere = true, .snapshot_size = 100'000};
  BlockStore store(options);
  model.run(store, run_of(0, 700));
  model.run(store, run_of(0, 3000));
  EXPECT_EQ(model.stored(store, run_of(0, 3100)), 3000);
  EXPECT_EQ(model.stored(store, run_of(0, 1100)), 700);
}

TEST_F(ThinningTest, DamageThatThinningFindsTakesTheRestOfTheChain) {
  BlockStore store(options);
  model.run(store, run_of(0, 1280));
  const Tokens longer = run_of(0, 3000);
  store::BlockId parent = store.find(model.query(longer)).parent;
  const store::BlockId first = store::block_id(model.scope.root(), run_of(0, 256));
  std::filesystem::resize_file(store::Paths(dir.path()).block(first), 10);
  for (size_t start = 1280; start < 2560; start += 256) {
    parent = store.put(model.block(parent, std::span(longer).first(start + 256), start));
  }
  store.flush();
  EXPECT_TRUE(list_dir(store::Paths(dir.path()).blocks()).empty());
}

TEST_F(ThinningTest, ABlockThinnedUnderAReaderIsAMissAndNoDamage) {
  BlockStore store({.dir = dir.path()});
  model.run(store, run_of(0, 3000));
  const Tokens middle = run_of(0, 1000);
  store::Match match = store::Disk(dir.path(), UINT32_MAX).find(model.query(middle));
  store::Disk(dir.path(), options.budget).trim();
  model.graft(store, match, middle);
  EXPECT_EQ(match.tokens, 0);
  EXPECT_EQ(model.stored(store, run_of(0, 3000)), 3000);
}

}  // namespace
}  // namespace kvgraft::test
