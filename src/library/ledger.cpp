#include "library/ledger.h"

#include <fmt/format.h>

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

// A question may now have several last answers. See review/ for them, and for `waiting`.
constexpr std::string_view kReview = R"sql(
CREATE TABLE told (
  number INTEGER PRIMARY KEY, id TEXT UNIQUE, key TEXT NOT NULL, text TEXT NOT NULL, source TEXT);
INSERT INTO told SELECT number, NULL, key,
  json_object('answer', text ->> 0, 'deposit', text ->> 1, 'program', text ->> 2, 'sql', text ->> 3,
              'path', text ->> 4), source FROM answers;
DROP TABLE answers;
ALTER TABLE told RENAME TO answers;
CREATE INDEX answer_keys ON answers (key);
CREATE INDEX answer_sources ON answers (source);
CREATE TABLE waiting (
  number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, key TEXT NOT NULL,
  topic INTEGER NOT NULL, why INTEGER NOT NULL, asked INTEGER NOT NULL, at_ms INTEGER NOT NULL,
  tried INTEGER NOT NULL, source TEXT NOT NULL, terms TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX waiting_keys ON waiting (key);
CREATE INDEX waiting_topics ON waiting (topic, asked, at_ms);
CREATE INDEX waiting_times ON waiting (why > 1, at_ms);
CREATE INDEX waiting_sources ON waiting (source);
CREATE TABLE weeks (
  monday TEXT, basis INTEGER, questions INTEGER NOT NULL, PRIMARY KEY (monday, basis)) WITHOUT ROWID;
CREATE TABLE uses (key TEXT PRIMARY KEY, questions INTEGER NOT NULL) WITHOUT ROWID;
)sql";

}  // namespace

bool LedgerFile::exists() const { return size_of_file(path_).has_value(); }

void LedgerFile::write(const std::function<void(sqlite::Database&)>& change) try {
  change(database());
} catch (const Error& error) {
  log::warn("the ledger was not updated: {}", error.what());
  database_.reset();  // The disk may have room by the next time.
}

template <class... Args>
void LedgerFile::read(std::string_view sql, const std::function<void(sqlite::Statement&)>& take,
                      const Args&... args) try {
  if (!exists()) return;
  for (auto rows = database().query(sql, args...); rows.step();) take(rows);
} catch (const Error& error) {
  log::debug("the ledger was not read: {}", error.what());
}

void LedgerFile::charge(const Ledger& change) {
  write([&](sqlite::Database& file) {
    file.run(
        "UPDATE ledger SET tokens_spent = tokens_spent + ?, tokens_saved = tokens_saved + ?, "
        "recalled = recalled + ?, rebound = rebound + ?, adapted = adapted + ?",
        change.tokens_spent, change.tokens_saved, change.recalled, change.rebound, change.adapted);
  });
}

void LedgerFile::count(Basis basis, std::string_view key) {
  write([&](sqlite::Database& file) {
    sqlite::Transaction transaction(file);
    file.run(
        "INSERT INTO weeks VALUES (date('now', 'localtime', '-6 days', 'weekday 1'), ?, 1) "
        "ON CONFLICT DO UPDATE SET questions = questions + 1",
        static_cast<int>(basis));
    if (!key.empty())
      file.run("INSERT INTO uses VALUES (?, 1) ON CONFLICT DO UPDATE SET questions = questions + 1",
               key);
    transaction.commit();
  });
}

Demand LedgerFile::demand() {
  constexpr ptrdiff_t kMostWeeks = 52;
  Demand demand;
  std::vector<Week>& weeks = demand.weeks;
  read("SELECT monday, basis, questions FROM weeks ORDER BY monday", [&](sqlite::Statement& row) {
    if (weeks.empty() || weeks.back().monday != row.text(0)) weeks.push_back({row.text(0)});
    demand.questions.at(row.integer(1)) += row.integer(2);
    weeks.back().asked += row.integer(2);
    if (static_cast<Basis>(row.integer(1)) < Basis::Model)
      weeks.back().from_library += row.integer(2);
  });
  weeks.erase(weeks.begin(), weeks.end() - std::min(std::ssize(weeks), kMostWeeks));
  return demand;
}

std::vector<std::pair<std::string, uint64_t>> LedgerFile::most_used(size_t limit) {
  std::vector<std::pair<std::string, uint64_t>> uses;
  read(
      "SELECT key, questions FROM uses ORDER BY questions DESC LIMIT ?",
      [&](sqlite::Statement& row) { uses.emplace_back(row.text(0), row.integer(1)); },
      std::min<size_t>(limit, INT64_MAX));
  return uses;
}

uint64_t LedgerFile::uses_of(std::string_view key) {
  uint64_t uses = 0;
  read(
      "SELECT questions FROM uses WHERE key = ?",
      [&](sqlite::Statement& row) { uses = row.integer(0); }, key);
  return uses;
}

std::vector<std::string> LedgerFile::answers_from(std::string_view source) {
  std::vector<std::string> answers;
  if (!exists()) return answers;
  for (auto rows =
           database().query("SELECT text ->> 'answer' FROM answers WHERE source = ?", source);
       rows.step();) {
    answers.push_back(rows.text(0));
  }
  return answers;
}

void LedgerFile::empty(std::string_view table) {
  if (exists() && database().integer(fmt::format("SELECT 1 FROM {}", table)) != 0)
    database().run(fmt::format("DELETE FROM {}", table));
}

void LedgerFile::forget_answers() { empty("answers"); }
void LedgerFile::forget_waiting() { empty("waiting"); }

void LedgerFile::forget_entries(const std::set<std::string>& ids,
                                std::span<const std::string> keys) {
  if (!exists() || !database().is_writable()) return;
  sqlite::Database& file = database();
  sqlite::Transaction transaction(file);
  for (const std::string& key : keys) file.run("DELETE FROM uses WHERE key = ?", key);
  for (const std::string& id : ids) {
    file.run("DELETE FROM waiting WHERE source = ? AND why > 1", id);
    file.run(
        "UPDATE waiting SET why = 0, source = '', "
        "text = json_object('question', text ->> 'question', 'leans', text -> 'leans') "
        "WHERE source = ?",
        id);
  }
  transaction.commit();
}

void LedgerFile::scrub() {
  if (exists() && database().is_writable() && !database().purge())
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
                         {3, std::string(kChatsApart)},
                         {4, std::string(kReview)}},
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
