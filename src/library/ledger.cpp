#include "library/ledger.h"

#include "base/file.h"
#include "base/log.h"
#include "kvgraft/error.h"

namespace kvgraft::knowledge {

void LedgerFile::charge(const Ledger& change) try {
  database().run(
      "UPDATE ledger SET tokens_spent = tokens_spent + ?, tokens_saved = tokens_saved + ?, "
      "recalled = recalled + ?, rebound = rebound + ?, adapted = adapted + ?",
      change.tokens_spent, change.tokens_saved, change.recalled, change.rebound, change.adapted);
} catch (const Error& error) {
  log::warn("the ledger was not updated: {}", error.what());
  database_.reset();  // The disk may have room by the next time.
}

void LedgerFile::add_to(Ledger& total) try {
  if (size_of_file(path_)) add_counters(database(), total);
} catch (const Error& error) {
  log::warn("the ledger was not read: {}", error.what());
}

sqlite::Database& LedgerFile::database() {
  if (database_) return *database_;
  return database_.emplace(
      path_,
      sqlite::Schema{
          .application_id = 0x4B56474C,  // "KVGL"
          .sql = "CREATE TABLE ledger (tokens_spent, tokens_saved, recalled, rebound, adapted);"
                 "INSERT INTO ledger VALUES (0, 0, 0, 0, 0);",
          .durable = false,
          .cure = "delete it to count afresh"});
}

void add_counters(sqlite::Database& database, Ledger& total) {
  for (auto row = database.query(
           "SELECT tokens_spent, tokens_saved, recalled, rebound, adapted FROM ledger");
       row.step();) {
    total.tokens_spent += row.integer(0);
    total.tokens_saved += row.integer(1);
    total.recalled += row.integer(2);
    total.rebound += row.integer(3);
    total.adapted += row.integer(4);
  }
}

}  // namespace kvgraft::knowledge
