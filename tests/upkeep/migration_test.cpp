// The store of each release under tests/fixtures, taken through every migration that this release
// has.

#include <fcntl.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <set>

#include "answering/kinds.h"
#include "base/file.h"
#include "kvgraft/store.h"
#include "library/chats.h"
#include "store/disk.h"
#include "support/faults.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

namespace fs = std::filesystem;

constexpr std::array kDatabases = {"knowledge/default.db", "state/catalog.db"};
constexpr const char* kLedger = "knowledge/default.ledger";

/// A released store, and how much it holds.
struct Release {
  const char* folder;
  size_t entries;
  size_t blocks;
  size_t turns;
  size_t wordings;  ///< That are confirmed, and as many that are rejected.
};
constexpr Release kFormat1{"format-1", 2, 2, 0, 0};
constexpr Release kFormat4{"format-4", 4, 11, 3, 1};

/// The format, tables and indexes of a database, read with no code of ours.
std::string layout_of(const fs::path& file) {
  sqlite3* database = nullptr;
  sqlite3_open(file.c_str(), &database);
  std::string layout;
  const auto add = [](void* out, int /*columns*/, char** values, char** /*names*/) {
    static_cast<std::string*>(out)->append(values[0]).append("\n");
    return 0;
  };
  EXPECT_EQ(sqlite3_exec(database,
                         "PRAGMA user_version; SELECT name || ifnull(sql, '') FROM sqlite_schema "
                         "ORDER BY name",
                         add, &layout, nullptr),
            SQLITE_OK);
  sqlite3_close(database);
  return layout;
}

class ReleasedStore {
 public:
  explicit ReleasedStore(const Release& release = kFormat1) : release_(release) {
    const std::string command =
        fmt::format("tar xzf '{}' -C '{}'", (fixture(release.folder) / "store.tar.gz").string(),
                    dir_.path().string());
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
  }

  Options options() const { return {.store = StoreOptions{.dir = dir_.path()}}; }
  std::string layout(const char* database) const { return layout_of(dir_ / database); }

  /// Opens its databases, and so migrates them.
  void open() const { store_status(options()); }

  void expect_whole() const {
    Knowledge knowledge(options());
    EXPECT_EQ(knowledge.list().size(), release_.entries);
    EXPECT_EQ(knowledge.ask("How many pears are in 6 crates of 7?").answer, "42");
    EXPECT_TRUE(knowledge.route("When do owls hunt?").source.value().text.ends_with("at night."));
    const CheckReport report = check_store(options());
    EXPECT_EQ(report.blocks, release_.blocks);
    knowledge::Library library(dir_.path(), "", knowledge::all_kinds());
    size_t turns = 0;
    for (const auto& chat : knowledge::Chats(library.ledger_file()).all())
      turns += chat.turns.size();
    EXPECT_EQ(turns, release_.turns);
    std::multiset<std::string> actions;
    for (const Change& change : knowledge.history()) actions.insert(change.action);
    EXPECT_EQ(actions.count("learned") + actions.count("added"), release_.entries);
    EXPECT_EQ(actions.count("confirmed"), release_.wordings);
    EXPECT_EQ(actions.count("rejected"), release_.wordings);
    for (const Problem& problem : report.problems) ADD_FAILURE() << problem.what;
  }

 private:
  Release release_;
  TempDir dir_;
};

class MigrationFaultTest : public testing::TestWithParam<Fault> {};

TEST_P(MigrationFaultTest, EachDatabaseIsOldOrNewAndLosesNothing) {
  const ReleasedStore old;
  const ReleasedStore migrated;
  migrated.open();
  at_each_io_call(GetParam(), GetParam() == Fault::Kill ? 1 : 7, [&](const Faulty& faulty) {
    const ReleasedStore store;
    faulty([&] { store.open(); });
    for (const char* database : kDatabases) {
      const std::string layout = store.layout(database);
      EXPECT_TRUE(layout == old.layout(database) || layout == migrated.layout(database)) << layout;
    }
    store.expect_whole();
  });
}

INSTANTIATE_TEST_SUITE_P(, MigrationFaultTest,
                         testing::Values(Fault::Kill, Fault::OneError, Fault::FullDisk));

TEST(MigrationTest, AKillLosesNoChatOrRulingOfFormat4) {
  const ReleasedStore old(kFormat4);
  const ReleasedStore migrated(kFormat4);
  migrated.open();
  at_each_io_call(Fault::Kill, 1, [&](const Faulty& faulty) {
    const ReleasedStore store(kFormat4);
    faulty([&] { store.open(); });
    const std::string layout = store.layout(kLedger);
    EXPECT_TRUE(layout == old.layout(kLedger) || layout == migrated.layout(kLedger)) << layout;
    store.expect_whole();
  });
}

TEST(MigrationTest, AMigratedStoreHasTheTablesOfANewOne) {
  const TempDir fresh;
  knowledge::Library(fresh.path(), "", knowledge::all_kinds()).list();
  store::Disk(fresh.path(), 0).trim();
  const ReleasedStore store;
  EXPECT_NE(store.layout(kDatabases[0]), layout_of(fresh / kDatabases[0]));
  store.open();
  for (const char* database : kDatabases) {
    EXPECT_EQ(store.layout(database), layout_of(fresh / database));
  }
}

TEST(MigrationTest, AStoreThatHasNoRoomToMigrateIsStillRead) {
  const ReleasedStore store;
  const std::string before = store.layout(kDatabases[0]);
  {
    const FaultInjector full([](IoCall call) { return call == IoCall::Write ? ENOSPC : 0; });
    store.expect_whole();
  }
  EXPECT_EQ(store.layout(kDatabases[0]), before);
}

// POSIX drops all of a process's locks on a file when it closes any descriptor of that file.
TEST(DatabaseTest, CreatingOneKeepsTheLocksOfOtherConnections) {
  const TempDir dir;
  const sqlite::Schema schema{.sql = "CREATE TABLE t (a)"};
  bool renamed = false;
  sqlite3* early = nullptr;
  {
    const FaultInjector as_soon_as_it_appears([&](IoCall call) {
      if (std::exchange(renamed, call == IoCall::Rename)) {
        sqlite3_open((dir / "db").c_str(), &early);
        sqlite3_exec(early, "SELECT * FROM t", nullptr, nullptr, nullptr);
      }
      return 0;
    });
    sqlite::Database(dir / "db", schema).migrate();
  }
  const int descriptor = ::open((dir / "db").c_str(), O_RDWR | O_CLOEXEC);
  struct flock lock{.l_type = F_WRLCK};
  ASSERT_EQ(::fcntl(descriptor, F_OFD_GETLK, &lock), 0);
  EXPECT_EQ(lock.l_type, F_RDLCK);
  ::close(descriptor);
  sqlite3_close(early);
}

TEST(MigrationTest, CodeRunsOnceAndAfterTheSqlOfAllSteps) {
  const TempDir dir;
  sqlite::Schema schema{.sql = "CREATE TABLE t (a); INSERT INTO t VALUES (1)"};
  sqlite::Database(dir / "db", schema).migrate();

  std::optional<sqlite::Database> database;
  schema.migrations = {
      {2, "ALTER TABLE t ADD COLUMN b", [&] { database->run("UPDATE t SET a = a + c"); }},
      {3, "ALTER TABLE t ADD COLUMN c DEFAULT 10"}};
  for (int time = 0; time < 2; ++time) {
    database.emplace(dir / "db", schema).migrate();
    EXPECT_EQ(database->integer("SELECT a FROM t"), 11);
  }
}

}  // namespace
}  // namespace kvgraft::test
