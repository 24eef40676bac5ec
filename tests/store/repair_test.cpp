#include "store/repair.h"

#include <gmock/gmock.h>

#include <random>

#include "kvgraft/error.h"
#include "store/fake_model.h"
#include "support/faults.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

namespace fs = std::filesystem;
using store::BlockStore;
using testing::HasSubstr;

class RepairTest : public testing::Test {
 protected:
  RepairTest() { fill(); }

  void fill() {
    BlockStore store(options);
    model.run(store, tokens, "entry");
  }

  size_t stored() {
    BlockStore store(options);
    return model.stored(store, tokens);
  }

  /// What `check` reports, which it must have repaired.
  std::string check() {
    std::string report;
    for (const Problem& problem : store::check_state(options).problems)
      report += problem.what + "\n";
    EXPECT_TRUE(store::check_state(options).problems.empty()) << "after: " << report;
    return report;
  }

  void run_sql(std::string_view sql) { store::Catalog(paths.catalog()).database().execute(sql); }

  static std::string contents(const fs::path& file) { return read_file(file, 1 << 20); }

  TempDir dir;
  StoreOptions options{.dir = dir.path()};
  store::Paths paths{dir.path()};
  FakeModel model;
  Tokens tokens = run_of(0, 600);
};

TEST_F(RepairTest, AnyFlippedBitAndAnyTruncationOfABlockIsNoticed) {
  const std::string bytes =
      store::encode_block(model.block(model.scope.root(), run_of(0, 2), 0, /*snapshot=*/true));
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string altered = bytes;
    altered[bit / 8] ^= static_cast<char>(1 << bit % 8);
    ASSERT_THROW(store::decode_block(bytes_of(altered)), Error) << "bit " << bit;
  }
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THROW(store::decode_block(bytes_of(bytes).first(size)), Error) << "size " << size;
  }
}

TEST_F(RepairTest, ReportsAnUnreadableBlockAndLeavesIt) {
  const fs::path file = paths.block(store::Catalog(paths.catalog()).ids().at(1));
  fs::rename(file, dir / "aside");
  fs::create_symlink(file, file);
  const std::vector<Problem> problems = store::check_state(options).problems;
  ASSERT_EQ(problems.size(), 1);
  EXPECT_FALSE(problems[0].repaired);
  fs::rename(dir / "aside", file);
  EXPECT_EQ(stored(), 600);
}

TEST_F(RepairTest, RemovesADamagedBlockWithItsDescendantsAndStrays) {
  fs::resize_file(paths.block(store::Catalog(paths.catalog()).ids().at(1)), 5000);
  write_file(paths.blocks() / "stray", {});
  EXPECT_THAT(check(), AllOf(HasSubstr("removed it and 1 after it"), HasSubstr("does not know")));
  EXPECT_EQ(stored(), 256);
  EXPECT_EQ(list_dir(paths.blocks()).size(), 1);
}

TEST_F(RepairTest, ADamagedCatalogIsRefusedUntouchedUntilCheckRebuildsIt) {
  const std::string sound = contents(paths.catalog());
  for (const std::string& damaged :
       {std::string(), sound.substr(0, sound.size() / 2), std::string(sound.size(), 'x')}) {
    write_file(paths.catalog(), bytes_of(damaged));
    EXPECT_THAT([&] { stored(); }, testing::ThrowsMessage<Error>(HasSubstr("kvgraft check")));
    EXPECT_TRUE(contents(paths.catalog()) == damaged);
    EXPECT_THAT(check(), HasSubstr("rebuilt the catalog"));
    EXPECT_EQ(stored(), 600);
  }
}

TEST_F(RepairTest, AMissingCatalogIsNotTakenForAnEmptyStore) {
  fs::remove(paths.catalog());
  EXPECT_THAT([&] { stored(); }, testing::ThrowsMessage<Error>(HasSubstr("is missing")));
  EXPECT_THAT(check(), HasSubstr("rebuilt the catalog"));
  EXPECT_EQ(stored(), 600);

  BlockStore store(options);
  store.remove_owners("", std::vector<std::string>{"entry"});
  EXPECT_EQ(model.stored(store, tokens), 0) << "an entry's state must go with it even now";
}

TEST_F(RepairTest, WrongRecordsAndSumsAreCorrected) {
  run_sql("UPDATE totals SET bytes = 1; UPDATE blocks SET children = 7");
  EXPECT_THAT(check(), HasSubstr("sums"));
  run_sql("UPDATE blocks SET tokens = substr(tokens, 1, 40) WHERE start = 256");
  EXPECT_EQ(stored(), 0);
  EXPECT_THAT(check(), HasSubstr("rebuilt the catalog"));
  EXPECT_EQ(stored(), 600);
}

TEST_F(RepairTest, NoDamageToTheCatalogGraftsWrongStateOrDefeatsCheck) {
  constexpr size_t kVersionEnd = 64;  // Damage up to here can pass for a newer format.
  std::mt19937 random(1);             // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < (is_long_run() ? 1000 : 40) && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    fs::remove_all(paths.blocks().parent_path());
    fill();
    std::string bytes = contents(paths.catalog());
    size_t at = 0;
    do {
      at = kVersionEnd + random() % (bytes.size() - kVersionEnd);
    } while (bytes[at] == 0);  // Most of a young catalog is unused.
    bytes[at] ^= static_cast<char>(1 << random() % 8);
    write_file(paths.catalog(), bytes_of(bytes));
    try {
      stored();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("catalog"));
    }
    check();
    fill();
    EXPECT_EQ(stored(), 600) << "byte " << at;
  }
}

TEST_F(RepairTest, ANewerCatalogIsRefusedUntouchedEvenByCheck) {
  run_sql("PRAGMA user_version = 1000");
  const std::string newer = contents(paths.catalog());
  EXPECT_THAT([&] { stored(); }, testing::ThrowsMessage<Error>(HasSubstr("upgrade")));
  EXPECT_THAT([&] { check(); }, testing::ThrowsMessage<Error>(HasSubstr("upgrade")));
  EXPECT_TRUE(contents(paths.catalog()) == newer);
  EXPECT_EQ(list_dir(paths.blocks()).size(), 3);
}

}  // namespace
}  // namespace kvgraft::test
