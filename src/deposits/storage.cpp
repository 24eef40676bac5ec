#include "deposits/storage.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "deposits/index.h"
#include "deposits/wording.h"

namespace kvgraft::knowledge::deposits {
namespace {

constexpr size_t kTitleBytes = 100;

constexpr std::string_view kSelectDeposits =
    "SELECT id, key, entry, content, path, signature FROM solutions JOIN entries ON entries.row = "
    "entry";
constexpr std::string_view kSelectRulings =
    "SELECT hash, verdict, question, pattern, answer, at_ms, position FROM rulings WHERE entry = ?";

Deposit deposit_in(sqlite::Statement& row) try {
  Deposit deposit = deposit_from_json(try_parse_json(row.text(3)).value_or(Json()));
  deposit.id = row.text(0);
  deposit.key = row.text(1);
  deposit.row = row.integer(2);
  deposit.path = row.text(4);
  deposit.settled = row.text(5);
  return deposit;
} catch (const Error& error) {
  fail(error.kind(), "{}: {}; learn or import it again", row.text(0), error.what());
}

Ruling ruling_in(sqlite::Statement& row) {
  return {row.text(0), static_cast<Ruling::Verdict>(row.integer(1)),
          row.text(2), row.text(3),
          row.text(4), row.is_null(5) ? std::nullopt : std::optional(row.integer(5))};
}

sqlite::Statement row_of(Library& library, int64_t entry) {
  return library.database().query(fmt::format("{} WHERE entry = ?", kSelectDeposits), entry);
}

void insert_ruling(Library& library, const Deposit& deposit, int64_t position,
                   const Ruling& ruling) {
  library.database().run("INSERT INTO rulings VALUES (?, ?, ?, ?, ?, ?, ?, ?)", deposit.row,
                         position, ruling.hash, static_cast<int>(ruling.verdict), ruling.question,
                         ruling.pattern, ruling.answer, ruling.at_ms);
  if (ruling.verdict == Ruling::Verdict::Confirmed)
    index_wording(library, deposit, position, ruling.question, ruling.pattern);
}

/// Returns the owners of state that is now stale.
std::vector<std::string> write(Library& library, const StoredEntry& entry, Deposit& deposit) {
  deposit.id = entry.id;
  deposit.key = entry.key;
  deposit.row = entry.row;
  std::vector<std::string> stale = owners(library, entry);
  // An attached file stays only with the very code that it was attached for.
  library.database().run(
      "INSERT INTO solutions (entry, digest, content, file, path, signature) "
      "VALUES (?, ?, ?, nullif(?, ''), ?, ?) "
      "ON CONFLICT (entry) DO UPDATE SET digest = excluded.digest, content = excluded.content, "
      "file = excluded.file, signature = excluded.signature, "
      "path = iif(excluded.path = '' AND digest = excluded.digest, path, excluded.path)",
      entry.row, deposit.digest(), dump_json(json_of(deposit)), deposit.file, deposit.path.string(),
      deposit.settled);
  index_wording(library, deposit, 0, deposit.question, deposit.question);
  std::erase(stale, deposit.owner());
  return stale;
}

}  // namespace

std::vector<std::string> put(Library& library, Deposit& deposit) {
  const StoredEntry entry = library.put(EntryKind::Solution, deposit_key(deposit.question),
                                        deposit.id, excerpt(deposit.question, kTitleBytes));
  std::vector<std::string> stale = write(library, entry, deposit);
  if (!stale.empty()) index_deposit(library, deposit, false);
  return stale;
}

std::optional<Deposit> at(Library& library, const StoredEntry& entry) try {
  auto row = row_of(library, entry.row);
  return row.step() ? std::optional(deposit_in(row)) : std::nullopt;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Corrupt) throw;
  return std::nullopt;
}

Deposit called(Library& library, std::string_view id) {
  const std::optional<StoredEntry> entry = library.find(id);
  auto row = row_of(library, entry ? entry->row : 0);
  if (!row.step())
    fail(ErrorKind::NotFound, "there is no deposit '{}' (see kvgraft ls)", excerpt(id));
  return deposit_in(row);
}

std::optional<Example> example_at(Library& library, int64_t row) {
  sqlite::Database& database = library.database();
  auto wording = database.query("SELECT entry, position FROM wordings WHERE number = ?", row);
  auto stored = row_of(library, wording.step() ? wording.integer(0) : 0);
  if (!stored.step()) return std::nullopt;
  std::optional<Example> example;
  try {
    example = {deposit_in(stored)};
  } catch (const Error& error) {
    log::warn("{}", error.what());
  }
  if (!example || wording.integer(1) == 0) return example;
  auto ruling = database.query(fmt::format("{} AND position = ?", kSelectRulings),
                               wording.integer(0), wording.integer(1));
  if (!ruling.step()) return std::nullopt;
  example->confirmed = ruling_in(ruling);
  return example;
}

void keep_settled(Library& library, const Deposit& deposit) try {
  // SQLite lets a transaction that has read wait for no writer.
  sqlite::Transaction transaction(library.database(), sqlite::Transaction::Mode::Read);
  const std::optional<Deposit> now = at(library, library.at(deposit.row));
  if (!now || json_of(*now) != json_of(deposit)) return;
  library.database().run("UPDATE solutions SET signature = ? WHERE entry = ?", deposit.settled,
                         deposit.row);
  transaction.commit();
} catch (const Error& error) {
  log::debug("the parameters of {} were not kept: {}", deposit.id, error.what());
}

std::vector<Ruling> rulings_of(Library& library, int64_t entry) {
  std::vector<Ruling> rulings;
  for (auto rows =
           library.database().query(fmt::format("{} ORDER BY position", kSelectRulings), entry);
       rows.step();) {
    rulings.push_back(ruling_in(rows));
  }
  return rulings;
}

std::vector<std::string> rejected_questions(Library& library, const Deposit& deposit,
                                            size_t limit) {
  std::vector<std::string> questions;
  for (auto rows = library.database().query(
           "SELECT question FROM rulings WHERE entry = ? AND verdict = ? AND question != '' "
           "ORDER BY position DESC",
           deposit.row, static_cast<int>(Ruling::Verdict::Rejected));
       questions.size() < limit && rows.step();) {
    questions.push_back(rows.text(0));
  }
  return questions;
}

bool is_rejected(Library& library, const Deposit& deposit, std::string_view question) {
  return library.database().integer("SELECT verdict FROM rulings WHERE entry = ? AND hash = ?",
                                    deposit.row, question_hash(question)) ==
         static_cast<int>(Ruling::Verdict::Rejected);
}

void rule(Library& library, const Deposit& deposit, Ruling ruling) {
  sqlite::Database& database = library.database();
  const StoredEntry entry = library.at(deposit.row);
  ruling.at_ms = library.put(entry.kind, entry.key, entry.id, entry.title).updated_ms;
  if (const int64_t old = database.integer(
          "SELECT position FROM rulings WHERE entry = ? AND hash = ?", deposit.row, ruling.hash)) {
    unindex_wordings(library, deposit.row, old, old);
    database.run("DELETE FROM rulings WHERE entry = ? AND position = ?", deposit.row, old);
  }
  const int64_t last =
      database.integer("SELECT max(position) FROM rulings WHERE entry = ?", deposit.row);
  insert_ruling(library, deposit, last + 1, ruling);
}

size_t attach(Library& library, const std::filesystem::path& path) {
  sqlite::Database& database = library.database();
  const std::string name = repair_utf8(path.filename().string());
  std::vector<std::string> gone;
  for (auto rows = database.query("SELECT DISTINCT path FROM solutions WHERE file = ?", name);
       rows.step();) {
    if (std::error_code error; !std::filesystem::is_regular_file(rows.text(0), error))
      gone.push_back(rows.text(0));
  }
  size_t attached = 0;
  for (const std::string& old : gone) {
    attached += database.run("UPDATE solutions SET path = ? WHERE file = ? AND path = ?",
                             path.string(), name, old);
  }
  return attached;
}

void note_failure(Library& library, std::string_view attempt) {
  library.database().run("INSERT OR IGNORE INTO failures VALUES (?)", attempt);
}

bool has_failed(Library& library, std::string_view attempt) {
  return library.database().integer("SELECT 1 FROM failures WHERE attempt = ?", attempt) != 0;
}

Json content(Library& library, const StoredEntry& entry) {
  auto row = row_of(library, entry.row);
  if (!row.step()) fail(ErrorKind::NotFound, "'{}' has just been removed", entry.id);
  Json json = json_of(deposit_in(row));
  add_rulings(json, rulings_of(library, entry.row));
  return json;
}

std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content) {
  Deposit deposit = deposit_from_json(content);
  if (deposit_key(deposit.question) != entry.key) {
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its question", excerpt(entry.id));
  }
  std::vector<Ruling> rulings = rulings_in(content);
  std::map<std::string, std::string> rejected_here;
  // Rows of the index stay, with their vectors, for as long as the same wordings follow in turn.
  int64_t same = 0;
  for (auto rows =
           library.database().query(fmt::format("{} ORDER BY position", kSelectRulings), entry.row);
       rows.step();) {
    const Ruling ours = ruling_in(rows);
    if (ours.verdict == Ruling::Verdict::Rejected) rejected_here[ours.hash] = ours.question;
    const bool stays = rows.integer(6) == same + 1 && same < std::ssize(rulings) &&
                       rulings[same].verdict == ours.verdict &&
                       rulings[same].pattern == ours.pattern;
    if (stays) ++same;
  }
  const bool had_rulings =
      library.database().run("DELETE FROM rulings WHERE entry = ?", entry.row) > 0;
  if (had_rulings) unindex_wordings(library, entry.row, same + 1, INT64_MAX);
  std::vector<std::string> stale = write(library, entry, deposit);
  int64_t position = 0;
  for (Ruling& ruling : rulings) {
    if (ruling.verdict == Ruling::Verdict::Rejected && ruling.question.empty())
      ruling.question = rejected_here[ruling.hash];
    insert_ruling(library, deposit, ++position, ruling);
  }
  return stale;
}

std::vector<std::string> owners(Library& library, const StoredEntry& entry) {
  auto row = library.database().query("SELECT digest FROM solutions WHERE entry = ?", entry.row);
  if (!row.step()) return {};
  return {owner_of(entry.key, row.text(0))};
}

void erase(Library& library, const StoredEntry& entry) {
  unindex_wordings(library, entry.row, 0, INT64_MAX);
  library.database().run("DELETE FROM rulings WHERE entry = ?", entry.row);
  library.database().run("DELETE FROM solutions WHERE entry = ?", entry.row);
}

std::vector<std::string> for_each(Library& library,
                                  const std::function<void(const Deposit&)>& visit) {
  std::vector<std::string> problems;
  for (auto rows = library.database().query(kSelectDeposits); rows.step();) {
    std::optional<Deposit> deposit;
    try {
      deposit = deposit_in(rows);
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
    if (deposit) visit(*deposit);
  }
  return problems;
}

bool index_deposit(Library& library, const Deposit& deposit, bool dry_run) {
  bool changed = index_wording(library, deposit, 0, deposit.question, deposit.question, dry_run);
  for (auto rows = library.database().query(kSelectRulings, deposit.row); rows.step();) {
    const Ruling ruling = ruling_in(rows);
    if (ruling.verdict != Ruling::Verdict::Confirmed) continue;
    changed |=
        index_wording(library, deposit, rows.integer(6), ruling.question, ruling.pattern, dry_run);
  }
  return changed;
}

}  // namespace kvgraft::knowledge::deposits
