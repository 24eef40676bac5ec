// Attached databases that another program writes to while we read.

#include "tables/dataset.h"

#include <gmock/gmock.h>
#include <sqlite3.h>

#include "base/temp_dir.h"
#include "sandbox/python.h"

namespace kvgraft::knowledge {
namespace {

/// Opens the database, changes it and closes it, which moves the change out of its log.
void write_to(const std::filesystem::path& path, const char* sql) {
  sqlite3* database = nullptr;
  sqlite3_open(path.c_str(), &database);
  EXPECT_EQ(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK);
  sqlite3_close(database);
}

TEST(ClosedDatabase, IsReadAgainIfItWasWrittenToMeanwhile) {
  const TempDir folder;
  const std::filesystem::path path = folder / "shop.db";
  write_to(path, "PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS n");
  Dataset data(path, {});
  Python python({.file = path});
  // The program keeps its connection, as one does that is in the middle of reading.
  const char* program =
      "import sqlite3\nkept = vars(sqlite3).setdefault('kept', sqlite3.connect('shop.db'))\n"
      "print(*kept.execute('SELECT n FROM t').fetchone())";
  EXPECT_EQ(text_of(data.query("SELECT n FROM t").rows), "1");
  EXPECT_EQ(python.run(program).output, "1\n");
  write_to(path, "UPDATE t SET n = 2");
  EXPECT_EQ(text_of(data.query("SELECT n FROM t").rows), "2");
  EXPECT_EQ(python.run(program).output, "2\n");
}

}  // namespace
}  // namespace kvgraft::knowledge
