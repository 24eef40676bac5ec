#include "deposits/storage.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/first.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "deposits/index.h"
#include "deposits/wording.h"

namespace kvgraft::knowledge::deposits {
namespace {

constexpr std::string_view kSelectDeposits =
    "SELECT id, key, entry, content, path, signature, is_its_file, knows_types FROM solutions "
    "JOIN entries ON entries.row = entry LEFT JOIN attachments USING (entry, stamp)";
constexpr std::string_view kSelectRulings =
    "SELECT hash, verdict, question, pattern, answer, stamp, by_person, position FROM rulings "
    "WHERE entry = ?";

Deposit deposit_in(sqlite::Statement& row) try {
  Deposit deposit = deposit_from_json(try_parse_json(row.text(3)).value_or(Json()));
  deposit.id = row.text(0);
  deposit.key = row.text(1);
  deposit.row = row.integer(2);
  deposit.path = row.text(4);
  deposit.settled = row.text(5);
  deposit.is_its_file = row.is_null(6) || row.integer(6) != 0;
  deposit.knows_types = row.is_null(7) || row.integer(7) != 0;
  return deposit;
} catch (const Error& error) {
  fail(error.kind(), "{}: {}; learn or import it again", row.text(0), error.what());
}

/// The sound ones.
template <class... Args>
std::vector<Deposit> deposits_where(Library& library, std::string_view condition,
                                    const Args&... args) {
  std::vector<Deposit> found;
  for (auto rows = library.database().query(fmt::format("{} WHERE {}", kSelectDeposits, condition),
                                            args...);
       rows.step();) {
    try {
      found.push_back(deposit_in(rows));
    } catch (const Error& error) {
      log::debug("{}", error.what());
    }
  }
  return found;
}

Ruling ruling_in(sqlite::Statement& row, const std::string& stamp) {
  return {row.text(0),        static_cast<Ruling::Verdict>(row.integer(1)), row.text(2),
          row.text(3),        row.text(5) == stamp ? row.text(4) : "",      row.text(5),
          row.integer(6) != 0};
}

/// To reject a deposit's own question is to reject its answer, which says nothing of another.
bool has_lapsed(const Ruling& rejection, const Deposit& deposit) {
  return rejection.verdict == Ruling::Verdict::Rejected &&
         rejection.stamp != deposit.answer_stamp() &&
         rejection.hash == question_hash(deposit.question);
}

sqlite::Statement row_of(Library& library, int64_t entry) {
  return library.database().query(fmt::format("{} WHERE entry = ?", kSelectDeposits), entry);
}

/// A row of the index stays, with its vector, for as long as its wording does.
void apply_ruling(Library& library, const Deposit& deposit, std::string_view hash) {
  sqlite::Database& database = library.database();
  const std::optional<Event> event = library.history().standing(deposit.key, hash);
  const Ruling ruling = event ? ruling_of(*event) : Ruling();
  int64_t position = 0;
  if (auto old = database.query(fmt::format("{} AND hash = ?", kSelectRulings), deposit.row, hash);
      old.step()) {
    position = old.integer(7);
    if (old.text(3) != ruling.pattern) unindex_wordings(library, deposit.row, position, position);
  }
  database.run("DELETE FROM rulings WHERE entry = ? AND hash = ?", deposit.row, hash);
  if (ruling.verdict == Ruling::Verdict::Withdrawn) return;
  if (position == 0)
    position =
        database.integer("SELECT max(position) FROM rulings WHERE entry = ?", deposit.row) + 1;
  database.run("INSERT INTO rulings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", deposit.row, position,
               hash, static_cast<int>(ruling.verdict), ruling.question, ruling.pattern,
               ruling.answer, ruling.at_ms, ruling.stamp, ruling.by_person);
  if (ruling.verdict == Ruling::Verdict::Confirmed)
    index_wording(library, deposit, position, ruling.question, ruling.pattern);
}

void erase_rows(Library& library, const StoredEntry& entry) {
  unindex_wordings(library, entry.row, 0, INT64_MAX);
  library.database().run("DELETE FROM rulings WHERE entry = ?", entry.row);
  library.database().run("DELETE FROM solutions WHERE entry = ?", entry.row);
}

std::optional<Deposit> standing_deposit(Library& library, const StoredEntry& entry) {
  const std::optional<Event> event = library.history().standing(entry.key);
  if (!event || event->value.is_null()) return std::nullopt;
  Deposit deposit = deposit_from_json(event->value);
  deposit.key = entry.key;
  deposit.row = entry.row;
  return deposit;
}

}  // namespace

std::vector<std::string> apply(Library& library, const StoredEntry& entry,
                               std::string_view subject) {
  const std::optional<Deposit> deposit = standing_deposit(library, entry);
  if (!subject.empty()) {
    if (deposit) apply_ruling(library, *deposit, subject);
    return {};
  }
  std::vector<std::string> stale = owners(library, entry);
  const bool was_absent = stale.empty();
  library.set_attestation(entry, deposit ? std::optional(deposit->attestation) : std::nullopt);
  if (!deposit) {
    erase_rows(library, entry);
    return stale;
  }
  library.database().run(
      "INSERT INTO solutions (entry, digest, content, file, stamp, contradicts) "
      "VALUES (?1, ?2, ?3, nullif(?4, ''), ?5, nullif(?6, '')) "
      "ON CONFLICT (entry) DO UPDATE SET digest = ?2, content = ?3, file = excluded.file, "
      "stamp = ?5, contradicts = excluded.contradicts, signature = iif(content = ?3, signature, "
      "'')",
      entry.row, deposit->digest(), dump_json(json_of(*deposit)), deposit->file, deposit->stamp(),
      deposit->contradicts ? deposit->contradicts->stamp : "");
  for (const std::string& other :
       was_absent ? library.history().subjects_of(entry.key) : std::set<std::string>()) {
    if (!other.empty()) apply_ruling(library, *deposit, other);
  }
  index_deposit(library, *deposit, false);
  std::erase(stale, deposit->owner());
  return stale;
}

std::optional<Deposit> at(Library& library, const StoredEntry& entry) {
  return first_of(deposits_where(library, "entry = ?", entry.row));
}

std::optional<Deposit> stamped(Library& library, std::string_view stamp) {
  return first_of(deposits_where(library, "solutions.stamp = ?", stamp));
}

std::optional<Deposit> contradicting(Library& library, std::string_view stamp) {
  return first_of(deposits_where(library, "contradicts = ? LIMIT 1", stamp));
}

std::vector<Deposit> contradictions(Library& library, size_t limit) {
  return deposits_where(
      library,
      "entry IN (SELECT one.entry FROM solutions AS one INDEXED BY solution_contradictions "
      "CROSS JOIN solutions AS other ON other.stamp = one.contradicts "
      "WHERE one.contradicts IS NOT NULL LIMIT ?)",
      limit);
}

std::vector<Deposit> reading(Library& library, std::string_view file_name) {
  return deposits_where(library, "file = ?", file_name);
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
  example->confirmed = ruling_in(ruling, example->deposit.stamp());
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

std::vector<std::string> rejected_questions(Library& library, const Deposit& deposit,
                                            size_t limit) {
  std::vector<std::string> questions;
  for (auto rows = library.database().query(
           fmt::format("{} AND verdict = 2 AND question != '' ORDER BY at_ms DESC", kSelectRulings),
           deposit.row);
       questions.size() < limit && rows.step();) {
    if (!has_lapsed(ruling_in(rows, ""), deposit)) questions.push_back(rows.text(2));
  }
  return questions;
}

bool is_rejected(Library& library, const Deposit& deposit, std::string_view question) {
  auto row =
      library.database().query(fmt::format("{} AND hash = ? AND verdict = 2", kSelectRulings),
                               deposit.row, question_hash(question));
  return row.step() && !has_lapsed(ruling_in(row, ""), deposit);
}

void keep_path(Library& library, const Deposit& deposit) {
  library.database().run("INSERT OR REPLACE INTO attachments VALUES (?, ?, ?, ?, ?)", deposit.row,
                         deposit.stamp(), deposit.path.string(), deposit.is_its_file,
                         deposit.knows_types);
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
  const Deposit deposit = deposit_in(row);
  const std::string stamp = deposit.stamp();
  std::vector<Ruling> rulings;
  for (auto rows = library.database().query(fmt::format("{} ORDER BY at_ms, hash", kSelectRulings),
                                            entry.row);
       rows.step();) {
    if (Ruling ruling = ruling_in(rows, stamp); !has_lapsed(ruling, deposit))
      rulings.push_back(std::move(ruling));
  }
  Json json = json_of(deposit);
  add_rulings(json, rulings, stamp);
  return json;
}

std::vector<std::string> owners(Library& library, const StoredEntry& entry) {
  auto row = library.database().query("SELECT digest FROM solutions WHERE entry = ?", entry.row);
  if (!row.step()) return {};
  return {owner_of(entry.key, row.text(0))};
}

void erase(Library& library, const StoredEntry& entry) {
  erase_rows(library, entry);
  library.database().run("DELETE FROM attachments WHERE entry = ?", entry.row);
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
    const Ruling ruling = ruling_in(rows, "");
    if (ruling.verdict != Ruling::Verdict::Confirmed) continue;
    changed |=
        index_wording(library, deposit, rows.integer(7), ruling.question, ruling.pattern, dry_run);
  }
  return changed;
}

}  // namespace kvgraft::knowledge::deposits
