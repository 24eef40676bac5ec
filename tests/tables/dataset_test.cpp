// Attached SQLite files, and the limits on a query.

#include "tables/dataset.h"

#include <gmock/gmock.h>
#include <sqlite3.h>

#include "base/temp_dir.h"
#include "sandbox/python.h"
#include "tables/fixture.h"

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

TEST(Database, MayHaveFullTextAndSpatialIndexes) {
  const TempDir folder;
  write_to(folder / "notes.db",
           "CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('red fox'), "
           "('blue jay'); CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1)");
  Dataset data(folder / "notes.db", {});
  EXPECT_EQ(text_of(data.query("SELECT body FROM notes WHERE notes MATCH 'fox'").rows), "red fox");
  EXPECT_EQ(text_of(data.query("SELECT count(*) FROM boxes").rows), "0");
  EXPECT_EQ(data.describe().tables, "boxes(id, x0, x1)\nnotes(body)\n");
  EXPECT_THAT(data.query("SELECT file FROM pragma_database_list").error,
              testing::HasSubstr("not authorized"));
  for (const char* sql : {"PRAGMA query_only = 0", "WITH x AS (SELECT 1) DELETE FROM notes",
                          "INSERT INTO notes(notes) VALUES ('rebuild')", "BEGIN"})
    EXPECT_EQ(data.query(sql).error, "only one SELECT is allowed");
}

TEST(Query, IsStoppedEvenInsideASlowFunction) {
  const TempDir folder;
  save(folder / "t.csv", "n\n1\n");
  Dataset data(folder / "t.csv", {.seconds = 0.1});
  const std::string rows = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r) ";
  for (const std::string call :
       {"i", "instr(printf('%.*c', 900000 + i, 'a'), printf('%.*c', 400000, 'a') || 'b')",
        "length(trim(printf('%.*c', 9000 + i, 'a'), printf('%.*c', 9000, 'b') || 'a'))",
        "printf('%.*c', 90000 + i, 'a') LIKE '%' || printf('%.*c', 400, 'a') || 'b'"}) {
    EXPECT_THAT(data.query(fmt::format("{}SELECT sum({}) FROM r", rows, call)).error,
                testing::StartsWith("timeout"));
  }
  EXPECT_EQ(text_of(data.query("SELECT instr('añb', 'b'), replace(n, 1, 2), rtrim('ab', 'b'), "
                               "instr(NULL, 'a') FROM t")
                        .rows),
            "3, 2, a, NULL");
}

}  // namespace
}  // namespace kvgraft::knowledge
