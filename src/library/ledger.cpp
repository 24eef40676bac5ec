#include "library/ledger.h"

#include "base/file.h"
#include "base/log.h"
#include "kvgraft/error.h"

namespace kvgraft::knowledge {
namespace {

// In format 2 a chat was one `lasting` answer: a list of [role, content], under "chat NAME". Where
// its replies came from was not kept, so their `source` is null.
constexpr std::string_view kChatsApart = R"sql(
CREATE TABLE chats (
  number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, system TEXT NOT NULL DEFAULT '',
  shown INTEGER NOT NULL DEFAULT 0, context INTEGER NOT NULL DEFAULT 0);
CREATE TABLE turns (
  number INTEGER PRIMARY KEY AUTOINCREMENT, chat INTEGER NOT NULL REFERENCES chats ON DELETE CASCADE,
  message TEXT NOT NULL, reply TEXT NOT NULL, source TEXT);
CREATE INDEX turns_of_chats ON turns (chat);
DELETE FROM answers WHERE NOT json_valid(text);
INSERT INTO chats (number, name, system)
  SELECT number, nullif(substr(key, 6), ''), iif(text ->> '$[0][0]' = 'system', text ->> '$[0][1]', '')
  FROM answers WHERE lasting;
INSERT INTO turns (chat, message, reply)
  SELECT number, value ->> 1, ifnull(text ->> format('$[%d][1]', said.key + 1), '')
  FROM answers, json_each(text) AS said WHERE lasting AND value ->> 0 = 'user'
  ORDER BY number, said.key;
DELETE FROM answers WHERE lasting;
ALTER TABLE answers DROP COLUMN lasting;
ALTER TABLE answers ADD COLUMN source TEXT;
UPDATE answers SET source = text ->> 1;
CREATE INDEX answer_sources ON answers (source);
)sql";

}  // namespace

bool LedgerFile::exists() const { return size_of_file(path_).has_value(); }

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

void LedgerFile::remember(std::string_view key, std::string_view fields, std::string_view source) {
  constexpr int64_t kMostAnswers = 1000;
  write([&](sqlite::Database& file) {
    sqlite::Transaction transaction(file);
    file.run("INSERT OR REPLACE INTO answers VALUES (NULL, ?, ?, ?)", key, fields, source);
    file.run("DELETE FROM answers WHERE number <= ?", file.last_insert_id() - kMostAnswers);
    transaction.commit();
  });
}

std::optional<std::string> LedgerFile::recollect(std::string_view key) {
  if (!exists()) return std::nullopt;
  auto row = database().query("SELECT text FROM answers WHERE key = ?", key);
  return row.step() ? std::optional(row.text(0)) : std::nullopt;
}

std::vector<std::string> LedgerFile::answers_from(std::string_view source) {
  std::vector<std::string> answers;
  if (!exists()) return answers;
  for (auto rows = database().query("SELECT text ->> 0 FROM answers WHERE source = ?", source);
       rows.step();) {
    answers.push_back(rows.text(0));
  }
  return answers;
}

void LedgerFile::forget_answers() {
  if (exists() && database().integer("SELECT count(*) FROM answers") > 0)
    database().run("DELETE FROM answers");
}

void LedgerFile::scrub() {
  if (exists() && database().is_writable() && !database().scrub())
    log::warn("earlier answers stay in the ledger's log while it is in use");
}

void LedgerFile::add_to(Ledger& total) try {
  if (exists()) add_counters(database(), total);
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
          .migrations = {{2, "ALTER TABLE answers ADD COLUMN lasting DEFAULT 0"},
                         {3, std::string(kChatsApart)}},
          .durable = false,
          .cure = "move it away to go on without its counters and saved chats"});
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
