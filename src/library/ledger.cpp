#include "library/ledger.h"

#include "base/file.h"
#include "base/log.h"
#include "kvgraft/error.h"

namespace kvgraft::knowledge {

void LedgerFile::write(const std::function<void(sqlite::Database&)>& change) try {
  change(database());
} catch (const Error& error) {
  log::warn("the ledger was not updated: {}", error.what());
  database_.reset();  // The disk may have room by the next time.
}

void LedgerFile::charge(const Ledger& change) {
  write([&](sqlite::Database& file) {
    file.run(
        "UPDATE ledger SET tokens_spent = tokens_spent + ?, tokens_saved = tokens_saved + ?, "
        "recalled = recalled + ?, rebound = rebound + ?, adapted = adapted + ?",
        change.tokens_spent, change.tokens_saved, change.recalled, change.rebound, change.adapted);
  });
}

void LedgerFile::remember(std::string_view key, std::string_view text, bool lasting) {
  constexpr int64_t kMostAnswers = 1000;
  write([&](sqlite::Database& file) {
    sqlite::Transaction transaction(file);
    file.run("INSERT OR REPLACE INTO answers VALUES (NULL, ?, ?, ?)", key, text, lasting);
    file.run("DELETE FROM answers WHERE number <= ? AND NOT lasting",
             file.last_insert_id() - kMostAnswers);
    transaction.commit();
  });
}

std::optional<std::string> LedgerFile::recollect(std::string_view key) {
  if (!size_of_file(path_)) return std::nullopt;
  auto row = database().query("SELECT text FROM answers WHERE key = ?", key);
  return row.step() ? std::optional(row.text(0)) : std::nullopt;
}

void LedgerFile::forget_answers() {
  if (!size_of_file(path_)) return;
  if (database().integer("SELECT count(*) FROM answers") > 0) database().run("DELETE FROM answers");
  if (database().is_writable() && !database().scrub())
    log::warn("earlier answers stay in the ledger's log while it is in use");
}

void LedgerFile::add_to(Ledger& total) try {
  if (size_of_file(path_)) add_counters(database(), total);
} catch (const Error& error) {
  log::warn("the ledger was not read: {}", error.what());
}

sqlite::Database& LedgerFile::database() {
  if (database_) return *database_;
  database_.emplace(
      path_,
      sqlite::Schema{
          .application_id = 0x4B56474C,  // "KVGL"
          .sql = "CREATE TABLE ledger (tokens_spent, tokens_saved, recalled, rebound, adapted);"
                 "INSERT INTO ledger VALUES (0, 0, 0, 0, 0);"
                 "CREATE TABLE answers (number INTEGER PRIMARY KEY, key TEXT UNIQUE, text TEXT);",
          .migrations = {{2, "ALTER TABLE answers ADD COLUMN lasting DEFAULT 0"}},
          .durable = false,
          .cure = "delete it to count afresh"});
  database_->migrate();
  return *database_;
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
