#include "store/block_store.h"

#include <gtest/gtest.h>
#include <xxhash.h>

#include <bit>

#include <algorithm>
#include <random>
#include <thread>

#include "base/file.h"
#include "kvgraft/error.h"
#include "store/disk.h"
#include "store/fake_model.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

namespace fs = std::filesystem;
using store::BlockStore;
using store::Match;

constexpr uint64_t kMiB = uint64_t{1} << 20;

class BlockStoreTest : public testing::Test {
 protected:
  /// Blocks of 1 MiB, next to which the catalog is small.
  void use_large_rows() { model.row_sizes = {4096}; }

  Match find(BlockStore& store, const Tokens& tokens) const {
    return store.find({.scope = model.scope, .tokens = tokens});
  }

  fs::path file_of(BlockStore& store, const Tokens& tokens, size_t link) const {
    return store::Paths(dir.path()).block(find(store, tokens).chain.at(link).id);
  }

  bool any_file_holds(const Tokens& tokens) const {
    return test::any_file_holds(dir.path(), text_of(std::as_bytes(std::span(tokens))));
  }

  TempDir dir;
  StoreOptions options{.dir = dir.path()};
  FakeModel model;
};

TEST_F(BlockStoreTest, GraftsUpToTheFirstDifferenceAfterARestart) {
  {
    BlockStore first(options);
    EXPECT_EQ(model.run(first, run_of(0, 700)), 0);
  }
  BlockStore store(options);
  EXPECT_EQ(model.stored(store, run_of(0, 700)), 700);
  EXPECT_EQ(find(store, run_of(0, 900)).diverged_at, std::nullopt);

  const Tokens edited = run_of(0, 300) + run_of(5000, 50);
  const Match match = find(store, edited);
  EXPECT_EQ(match.diverged_at, 300);
  EXPECT_EQ(match.parent_end, 256);
  EXPECT_EQ(model.run(store, edited), 300);
  EXPECT_EQ(find(store, run_of(1, 10)).diverged_at, 0);
}

TEST_F(BlockStoreTest, ALimitShortensTheGraftButNothingIsWrittenTwice) {
  BlockStore store(options);
  const Tokens tokens = run_of(0, 257);
  model.run(store, tokens);
  Match match = store.find({.scope = model.scope, .tokens = tokens, .limit = 256});
  EXPECT_EQ(match.tokens, 256);
  EXPECT_EQ(match.parent_end, 257);
  model.graft(store, match, tokens, 100);
}

TEST_F(BlockStoreTest, FollowsAShortSiblingWhoseChildrenReachFurther) {
  BlockStore store(options);
  const Tokens long_sibling = run_of(0, 200);
  store.put(model.block(model.scope.root(), long_sibling, 0));
  const Tokens tokens = run_of(0, 250);
  const auto short_sibling = store.put(model.block(model.scope.root(), run_of(0, 10), 0));
  store.put(model.block(short_sibling, tokens, 10));
  EXPECT_EQ(model.stored(store, tokens), 250);
}

TEST_F(BlockStoreTest, AgreesWithAListOfPromptsOnRandomTrees) {
  BlockStore store(options);
  model.row_sizes = {8};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Tokens> seen{{}};
  for (int round = 0; round < 300; ++round) {
    Tokens tokens = seen[random() % seen.size()];
    if (random() % 2 == 0) tokens.resize(random() % (tokens.size() + 1));
    // 255 and 256 sort one way as numbers and the other way as bytes.
    for (size_t n = 1 + random() % 150; n > 0; --n) tokens.push_back(255 + random() % 16 / 15);
    size_t expected = 0;
    for (const Tokens& other : seen) {
      expected =
          std::max<size_t>(expected, std::ranges::mismatch(tokens, other).in1 - tokens.begin());
    }
    ASSERT_EQ(model.run(store, tokens), expected) << "round " << round;
    seen.push_back(tokens);
  }
}

TEST_F(BlockStoreTest, RecurrentModelsResumeOnlyAtSnapshots) {
  BlockStore store(options);
  model.recurrent = true;
  model.run(store, run_of(0, 300));
  EXPECT_EQ(model.run(store, run_of(0, 600)), 300);
  EXPECT_EQ(model.stored(store, run_of(0, 599)), 300);
  EXPECT_EQ(model.run(store, run_of(0, 256)), 0);
  EXPECT_EQ(model.stored(store, run_of(0, 299)), 256) << "the block has gained a snapshot";

  fs::resize_file(file_of(store, run_of(0, 600), 3), 10);
  EXPECT_EQ(model.stored(store, run_of(0, 600)), 300);
}

TEST_F(BlockStoreTest, PinnedLookupsUseOnlyBlocksAtTheirOwnCuts) {
  BlockStore store(options);
  const Tokens tokens = run_of(0, 600);
  model.run(store, run_of(0, 300));
  model.run(store, tokens);
  const auto grafted = [&](const std::vector<size_t>& cuts) {
    return store.find({.scope = model.scope, .tokens = tokens, .limit = 599, .cuts = cuts}).tokens;
  };
  EXPECT_EQ(grafted({256, 300, 512, 600}), 512);
  EXPECT_EQ(grafted({256, 512}), 256);
  EXPECT_EQ(grafted({100, 256}), 0);
}

TEST_F(BlockStoreTest, AnotherModelTenantOrSaltMissesInEveryTier) {
  options.hot_bytes = kMiB;
  BlockStore store(options);
  model.run(store, run_of(0, 300));
  for (const auto& scope : {store::Scope::of("other", ""), store::Scope::of("fake", "../b"),
                            store::Scope::of("fake", "", "salt")}) {
    EXPECT_EQ(FakeModel{.scope = scope}.run(store, run_of(0, 300)), 0);
  }
}

TEST_F(BlockStoreTest, TheMemoryTierSparesTheRead) {
  options.hot_bytes = kMiB;
  BlockStore store(options);
  model.run(store, run_of(0, 300));
  fs::resize_file(file_of(store, run_of(0, 300), 0), 0);
  EXPECT_EQ(model.stored(store, run_of(0, 290)), 290);
}

TEST_F(BlockStoreTest, DamageShortensTheGraftAndIsRewritten) {
  BlockStore store(options);
  use_large_rows();
  const Tokens tokens = run_of(0, 1100);
  model.run(store, tokens);
  const std::vector<std::function<void(const fs::path&)>> injuries = {
      [](const fs::path& file) { fs::remove(file); },
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); },
      [](const fs::path& file) {
        std::string bytes = read_file(file, 2 * kMiB);
        bytes[bytes.size() / 2] ^= 1;
        write_file(file, bytes_of(bytes));
      },
      [&](const fs::path& file) {
        fs::copy_file(file_of(store, tokens, 1), file, fs::copy_options::overwrite_existing);
      }};
  for (const auto& injure : injuries) {
    injure(file_of(store, tokens, 3));
    EXPECT_EQ(model.run(store, tokens), 768);
  }
  EXPECT_EQ(model.stored(store, tokens), 1100);
}

TEST_F(BlockStoreTest, AnUnreadableBlockKeepsItsDescendantsAndIsRewritten) {
  BlockStore store(options);
  model.run(store, run_of(0, 1000));
  const fs::path file = file_of(store, run_of(0, 1000), 1);
  fs::remove(file);
  fs::create_symlink(file, file);  // Even root cannot open this.
  EXPECT_EQ(model.stored(store, run_of(0, 1000)), 256);
  EXPECT_EQ(model.run(store, run_of(0, 512)), 256);
  EXPECT_EQ(model.stored(store, run_of(0, 1000)), 1000);
}

TEST_F(BlockStoreTest, KnowledgeOfAModelThatWasNeverUsedKeepsNoPromptOut) {
  use_large_rows();
  options.budget = 4 * kMiB;  // Room for three blocks.
  FakeModel other = model;
  other.scope = store::Scope::of("other", "");
  store::Disk disk(dir.path(), options.budget);
  for (const std::string owner : {"a", "b", "c"}) {
    disk.write(other.block(other.scope.root(), run_of(owner[0], 256), 0), {&owner, 1});
  }
  BlockStore store(options);
  model.run(store, run_of(0, 512));
  EXPECT_EQ(model.stored(store, run_of(0, 512)), 512);

  EXPECT_EQ(other.stored(store, run_of('c', 256)), 256);
  model.run(store, run_of(1000, 768));
  EXPECT_EQ(other.stored(store, run_of('c', 256)), 256) << "once used, it outlasts prompts";
  EXPECT_TRUE(disk.catalog().recount());
}

TEST_F(BlockStoreTest, FiftyTurnsWriteLittleMoreThanTheFinalState) {
  BlockStore store(options);
  model.row_sizes = {512};
  Tokens history;
  for (int turn = 0; turn < 50; ++turn) {
    model.run(store, history + run_of(turn, 20));
    model.run(store, history + run_of(turn, 20) + run_of(900, 15));
    // The reply's last tokens come back tokenized differently.
    history = history + run_of(turn, 20) + run_of(900, 12) + run_of(70, 2);
  }
  uint64_t rows = 0;
  store::Disk disk(dir.path(), options.budget);
  for (const auto& id : disk.catalog().ids()) rows += disk.catalog().get(id)->tokens.size();
  EXPECT_EQ(disk.catalog().counter(store::counter::kEvictedBlocks), 0);
  EXPECT_LE(rows, history.size() * 3 / 2);
}

TEST_F(BlockStoreTest, EvictsOldLeavesFirstAndKnowledgeLast) {
  use_large_rows();
  options.budget = 6 * kMiB;  // Room for five blocks.
  BlockStore store(options);
  model.run(store, run_of(0, 256), "entry");
  model.run(store, run_of(1000, 512));
  model.run(store, run_of(2000, 512));
  model.stored(store, run_of(1000, 512));
  model.run(store, run_of(3000, 256));
  EXPECT_EQ(find(store, run_of(2000, 512)).tokens, 256);
  EXPECT_EQ(find(store, run_of(1000, 512)).tokens, 512);

  model.run(store, run_of(4000, 2048));
  EXPECT_EQ(find(store, run_of(4000, 2048)).tokens, 1024) << "a prompt keeps its own start";
  EXPECT_EQ(find(store, run_of(0, 256)).tokens, 256);
  EXPECT_TRUE(store.has_room_for_knowledge(3 * kMiB));
  EXPECT_FALSE(store.has_room_for_knowledge(5 * kMiB));
}

TEST_F(BlockStoreTest, NeverEvictsABlockInUse) {
  use_large_rows();
  options.budget = 4 * kMiB;
  BlockStore store(options);
  model.run(store, run_of(0, 512));
  Match held = find(store, run_of(0, 512));
  BlockStore neighbour(options);
  model.run(neighbour, run_of(1000, 768));
  model.graft(store, held, run_of(0, 512));
  EXPECT_EQ(held.tokens, 512);
}

TEST_F(BlockStoreTest, HoldsTheBudgetAtEveryMomentAcrossModelsAndRestarts) {
  use_large_rows();
  options.budget = 8 * kMiB;
  uint64_t peak = 0;
  {
    // Just before the rename, the temporary file is at its full size.
    const FaultInjector watch([&](IoCall call) {
      if (call == IoCall::Rename) peak = std::max(peak, bytes_under(dir.path()));
      return 0;
    });
    for (int restart = 0; restart < 4; ++restart) {
      BlockStore store(options);
      model.scope = store::Scope::of(std::to_string(restart), std::to_string(restart / 2));
      model.run(store, run_of(0, 1000));
    }
  }
  EXPECT_LE(peak, options.budget);
  EXPECT_GT(peak, *options.budget / 2);

  options.budget = 2 * kMiB;
  {
    BlockStore store(options);
    EXPECT_EQ(model.run(store, run_of(0, 1000)), 1000);
  }
  EXPECT_LE(bytes_under(dir.path()), options.budget);
}

TEST(ChecksumTest, IsThatOfTheXxhashLibraryAtEveryLength) {
  std::string text;
  for (; text.size() < 5000; text += static_cast<char>(text.size() * 7919 % 251)) {
    XXH128_canonical_t expected;
    XXH128_canonicalFromHash(&expected, XXH3_128bits(text.data(), text.size()));
    ASSERT_EQ(checksum(bytes_of(text)), std::bit_cast<Checksum>(expected)) << text.size();
  }
}

TEST_F(BlockStoreTest, ASmallBudgetHoldsTheCatalogsLogToo) {
  options.budget = 3 * kMiB;
  BlockStore store(options);
  uint64_t peak = 0;
  const FaultInjector watch([&](IoCall call) {
    if (call == IoCall::Rename || call == IoCall::Sync) {
      peak = std::max(peak, bytes_under(dir.path()));
    }
    return 0;
  });
  for (Token prompt = 0; prompt < 150; ++prompt) {
    model.run(store, run_of(1000 * prompt, prompt % 3 == 0 ? 600 : 20));
    store.count({});
  }
  store.flush();
  EXPECT_LE(peak, options.budget);
  EXPECT_GT(peak, *options.budget * 7 / 8);
}

TEST_F(BlockStoreTest, ManyWritersShareOneTightStore) {
  options.budget = kMiB;
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&, writer] {
      BlockStore store(options);
      for (int i = 0; i < 20; ++i) model.run(store, run_of(0, 300) + run_of(writer + i, 400));
    });
  }
  writers.clear();
  store::Disk disk(dir.path(), options.budget);
  EXPECT_GT(disk.catalog().counter(store::counter::kEvictedBlocks), 0);
  EXPECT_EQ(disk.catalog().counter(store::counter::kDamagedBlocks), 0);
  EXPECT_EQ(list_dir(disk.paths().blocks()).size(), disk.catalog().totals().blocks);
  EXPECT_TRUE(disk.catalog().recount());
}

TEST_F(BlockStoreTest, RemovingAnOwnerLeavesNoTraceOfItsTokens) {
  BlockStore store(options);
  const Tokens preamble = run_of(0, 256);
  const Tokens secret = run_of(70000, 40);
  model.run(store, preamble + secret, "secret");
  model.run(store, preamble + secret + run_of(80000, 20));
  model.run(store, preamble + run_of(70000, 3) + run_of(900, 40), "other");
  ASSERT_TRUE(any_file_holds(secret));

  const std::vector<std::string> owners = {"secret"};
  store.remove_owners("another tenant", owners);
  EXPECT_EQ(model.stored(store, preamble + secret), 296);
  store.remove_owners("", owners);
  EXPECT_EQ(model.stored(store, preamble + secret), 259);
  EXPECT_FALSE(any_file_holds(run_of(70010, 4)));
  EXPECT_FALSE(any_file_holds(run_of(80000, 4)));
}

TEST_F(BlockStoreTest, IsPrivateToItsOwner) {
  options.dir = dir / "new";
  BlockStore store(options);
  model.run(store, run_of(0, 10));
  const fs::perms others = fs::perms::group_all | fs::perms::others_all;
  for (const auto& entry : fs::recursive_directory_iterator(dir.path())) {
    EXPECT_EQ(entry.status().permissions() & others, fs::perms::none) << entry;
  }
}

TEST_F(BlockStoreTest, RefusesAPlaceWhereItCannotWrite) {
  write_file(dir / "file", {});
  EXPECT_THROW(BlockStore({.dir = dir / "file"}), Error);
}

}  // namespace
}  // namespace kvgraft::test
