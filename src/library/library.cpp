#include "library/library.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/first.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "library/chats.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormat1 = R"(
  CREATE TABLE entries (
    row INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL, title TEXT NOT NULL, updated_ms INTEGER NOT NULL);
  CREATE TABLE tombstones (key TEXT PRIMARY KEY, removed_ms INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TABLE ledger (tokens_spent, tokens_saved, recalled, rebound, adapted);
  INSERT INTO ledger VALUES (0, 0, 0, 0, 0);
  CREATE TABLE tenant (name TEXT NOT NULL);
)";

// `attester` is null for a document. A tombstone has only the hash of its entry's id.
constexpr std::string_view kAuthors = R"(
  ALTER TABLE entries ADD COLUMN attester INTEGER;
  ALTER TABLE entries ADD COLUMN author TEXT NOT NULL DEFAULT '';
  ALTER TABLE entries ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE tombstones ADD COLUMN author TEXT NOT NULL DEFAULT '';
  ALTER TABLE tombstones ADD COLUMN id_hash TEXT;
  CREATE INDEX tombstone_times ON tombstones (removed_ms);
  UPDATE entries SET hash = NULL;
)";

/// A tenant's name is a user's text, so it never becomes part of a path.
fs::path file_of(const fs::path& store_dir, std::string_view tenant) {
  const std::string name =
      tenant.empty() ? "default" : to_hex(Sha256().field(tenant).finish()).substr(0, kKeyDigits);
  return store_dir / "knowledge" / (name + ".db");
}

/// Gives an FTS5 command, with its argument, to every such table.
void tell_text_indexes(sqlite::Database& database, std::string_view command) {
  std::string script;
  for (auto tables =
           database.query("SELECT name FROM sqlite_schema WHERE sql LIKE '%USING fts5(%'");
       tables.step();) {
    script += fmt::format("INSERT INTO {0}({0}, rank) VALUES ({1});", tables.text(0), command);
  }
  database.execute(script);
}

}  // namespace

Library::Library(const fs::path& store_dir, std::string_view tenant, std::span<const Kind> kinds)
    : Library(file_of(store_dir, tenant), kinds, tenant) {}

Library::Library(const fs::path& file, std::span<const Kind> kinds, std::string_view tenant)
    : kinds_(kinds),
      database_(file, schema(tenant)),
      ledger_file_(fs::path(file).replace_extension(".ledger")),
      table_folder_(fs::path(file).replace_extension(".tables")) {
  database_.migrate();
}

sqlite::Schema Library::schema(std::string_view tenant) {
  sqlite::Schema schema{
      .application_id = 0x4B56474B,  // "KVGK"
      .sql = fmt::format("{}INSERT INTO tenant VALUES (CAST(x'{}' AS TEXT));", kFormat1,
                         to_hex(bytes_of(tenant))),
      .migrations = {
          {.format = 2, .sql = "ALTER TABLE entries ADD COLUMN hash TEXT"},
          {.format = 5,
           .sql = "ALTER TABLE entries ADD COLUMN added_here INTEGER NOT NULL DEFAULT 0"},
          {.format = 7, .sql = std::string(kAuthors) + History::schema()}}};
  for (const Kind& each : kinds_) {
    schema.sql += each.schema;
    if (each.named_by_title) {
      schema.sql += fmt::format("CREATE INDEX {0}_titles ON entries (title) WHERE kind = '{0}';",
                                to_string(each.type));
    }
    for (const sqlite::Migration<Library&>& step : each.migrations) {
      schema.migrations.push_back({step.format, step.sql, [this, &step] {
                                     if (step.then) step.then(*this);
                                   }});
    }
  }
  std::ranges::stable_sort(schema.migrations, {}, &sqlite::Migration<>::format);
  return schema;
}

bool Library::exists(const fs::path& store_dir, std::string_view tenant) {
  return size_of_file(file_of(store_dir, tenant)).has_value();
}

std::vector<fs::path> Library::files(const fs::path& store_dir) {
  std::vector<fs::path> files = list_dir(store_dir / "knowledge");
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".db"; });
  return files;
}

std::string Library::tenant() {
  auto row = database_.query("SELECT name FROM tenant");
  return row.step() ? row.text(0) : "";
}

std::vector<fs::path> Library::files_read() {
  std::vector<fs::path> files;
  for (const Kind& each : kinds_) {
    if (each.files.empty()) continue;
    for (auto rows = database_.query(each.files); rows.step();) files.emplace_back(rows.text(0));
  }
  return files;
}

const Kind& Library::kind(std::string_view name) const {
  for (const Kind& each : kinds_) {
    if (to_string(each.type) == name) return each;
  }
  fail(ErrorKind::Corrupt, "an entry is of the unknown kind '{}'", excerpt(name));
}

template <class... Args>
std::vector<StoredEntry> Library::select(std::string_view condition, const Args&... args) {
  const std::string sql = fmt::format(
      "SELECT id, kind, title, updated_ms, row, key, added_here, withdrawn, attester, author "
      "FROM entries {}",
      condition);
  std::vector<StoredEntry> entries;
  for (auto rows = database_.query(sql, args...); rows.step();) {
    entries.push_back({Entry{rows.text(0), kind(rows.text(1)).type, rows.text(2), rows.integer(3)},
                       rows.integer(4), rows.text(5), rows.integer(6) != 0, rows.integer(7) != 0});
    if (!rows.is_null(8))
      entries.back().attestation = {static_cast<Attester>(rows.integer(8)), rows.text(9)};
  }
  return entries;
}

std::optional<StoredEntry> Library::find(std::string_view id) {
  std::optional<StoredEntry> entry = first_of(select("WHERE id = ?", id));
  for (const Kind& each : kinds_) {
    if (!entry && each.named_by_title) entry = first_of(titled(each.type, id));
  }
  return entry;
}

std::vector<StoredEntry> Library::titled(EntryKind type, std::string_view title) {
  return select(fmt::format("WHERE kind = '{}' AND title = ? ORDER BY added_here DESC, row DESC",
                            to_string(type)),
                title);
}

std::optional<StoredEntry> Library::find_key(std::string_view key) {
  return first_of(select("WHERE key = ?", key));
}

StoredEntry Library::at(int64_t row) {
  auto entry = first_of(select("WHERE row = ?", row));
  if (!entry) fail(ErrorKind::Corrupt, "the library lacks entry {}; run kvgraft check", row);
  return std::move(*entry);
}

std::vector<StoredEntry> Library::list(size_t offset, size_t limit) {
  const auto clamped = [](size_t count) { return std::min<size_t>(count, INT64_MAX); };
  return select("WHERE NOT withdrawn ORDER BY row LIMIT ? OFFSET ?", clamped(limit),
                clamped(offset));
}

std::vector<StoredEntry> Library::all() { return select("ORDER BY row"); }

StoredEntry Library::put(EntryKind type, std::string_view key, std::string_view id,
                         std::string_view title) {
  if (auto old = find_key(key)) return std::move(*old);
  std::string free_id = id.empty() ? default_id(key) : std::string(id);
  while (find(free_id)) free_id += "-" + std::string(key.substr(0, 6));
  database_.run("INSERT INTO entries (key, id, kind, title, updated_ms) VALUES (?, ?, ?, ?, 0)",
                key, free_id, to_string(type), title);
  return at(database_.last_insert_id());
}

Event Library::record(const StoredEntry& entry, Event event) {
  event.key = entry.key;
  // A change must be later than what it replaces, even if that came from a clock that runs ahead.
  event.at_ms = std::max({now_ms(), at(entry.row).updated_ms + 1, removed_ms(entry.key) + 1});
  if (event.since_ms == 0) event.since_ms = event.at_ms;
  if (event.replaces.empty()) {
    for (const Event& head : history().heads(entry.key, event.subject)) {
      const bool stands = event.replaces.empty();
      if (stands || head.rank <= event.rank || head.value.is_null())
        event.replaces.push_back(head.id);
    }
  }
  event.id = id_of(event);
  history().add(event);
  history().elect(entry.key, event.subject, event.replaces, kind(entry.kind).disagree);
  apply(entry, event.subject);
  return event;
}

bool Library::merge(const StoredEntry& entry, std::span<const Event> events, bool mend) {
  std::set<std::string> subjects;
  for (const Event& event : events) {
    if (history().add(event) || mend) subjects.insert(event.subject);
  }
  recount(entry, subjects);
  return !subjects.empty();
}

void Library::recount(const StoredEntry& entry, const std::set<std::string>& subjects) {
  for (const std::string& subject : subjects)
    history().recount(entry.key, subject, kind(entry.kind).disagree);
  for (const std::string& subject : subjects) apply(entry, subject);
}

void Library::apply(const StoredEntry& entry, std::string_view subject) {
  database_.run("UPDATE entries SET updated_ms = ?, hash = NULL WHERE row = ?",
                history().last_ms(entry.key), entry.row);
  if (const auto apply = kind(entry.kind).apply) make_stale(apply(*this, entry, subject));
}

void Library::make_stale(std::vector<std::string> owners) {
  std::ranges::move(owners, std::back_inserter(stale_owners_));
}

void Library::set_attestation(const StoredEntry& entry,
                              const std::optional<Attestation>& attestation) {
  const Attestation known = attestation.value_or(Attestation());
  database_.run("UPDATE entries SET withdrawn = ?, attester = ?, author = ? WHERE row = ?",
                !attestation, static_cast<int>(known.attested_by), known.by, entry.row);
}

void Library::mark_added_here(const StoredEntry& entry) {
  if (!entry.added_here)
    database_.run("UPDATE entries SET added_here = 1 WHERE row = ?", entry.row);
}

void Library::remove(std::span<const StoredEntry> entries, const std::string& by) {
  sqlite::Transaction transaction(database_);
  // A full-text index is slow to wipe one row at a time. If many go, it is written anew instead.
  constexpr int64_t kBulkShare = 50;
  const bool in_bulk =
      std::ssize(entries) * kBulkShare >= database_.integer("SELECT max(row) FROM entries");
  if (in_bulk) tell_text_indexes(database_, "'secure-delete', 0");
  for (const StoredEntry& entry : entries) {
    if (const auto current = find_key(entry.key)) {
      bury({entry.key, std::max(now_ms(), current->updated_ms + 1), by});
    }
  }
  if (in_bulk) {
    tell_text_indexes(database_, "'optimize', NULL");
    tell_text_indexes(database_, "'secure-delete', 1");
  }
  transaction.commit();
  purge();
}

void Library::bury(const Tombstone& tombstone) {
  if (tombstone.removed_ms <= removed_ms(tombstone.key)) return;
  const std::optional<StoredEntry> entry = find_key(tombstone.key);
  const bool stays = history().outlives(tombstone);
  const std::set<std::string> subjects =
      history().erase(tombstone.key, stays ? tombstone.removed_ms : INT64_MAX);
  if (entry && stays) {
    recount(*entry, subjects);
  } else if (entry) {
    kind(entry->kind).erase(*this, *entry);
    database_.run("DELETE FROM entries WHERE row = ?", entry->row);
  }
  database_.run(
      "INSERT INTO tombstones VALUES (?1, ?2, ?3, ?4) "
      "ON CONFLICT DO UPDATE SET removed_ms = ?2, author = ?3, id_hash = ifnull(?4, id_hash)",
      tombstone.key, tombstone.removed_ms, tombstone.by,
      entry ? std::optional(hash_of_id(entry->id)) : std::nullopt);
}

std::vector<Tombstone> Library::tombstones() {
  std::vector<Tombstone> all;
  for (auto rows = database_.query("SELECT key, removed_ms, author FROM tombstones"); rows.step();)
    all.push_back({rows.text(0), rows.integer(1), rows.text(2)});
  return all;
}

int64_t Library::removed_ms(std::string_view key) {
  auto row = database_.query("SELECT removed_ms FROM tombstones WHERE key = ?", key);
  return row.step() ? row.integer(0) : -1;
}

void Library::scrub() {
  if (!database_.scrub()) log::warn("removed text stays in the library's log while it is in use");
}

void Library::purge() {
  if (!database_.purge()) scrub();
}

void Library::forget_prompts() {
  ledger_file_.forget_answers();
  ledger_file_.forget_waiting();
  Chats(ledger_file_).erase_all();
  ledger_file_.scrub();
  history().forget_prompts();
  for (const Kind& each : kinds_) {
    if (each.forget_prompts) each.forget_prompts(*this);
  }
  if (database_.is_writable()) purge();
}

Ledger Library::ledger() {
  const auto count = [this](EntryKind type) -> uint64_t {
    return database_.integer(fmt::format("SELECT count(*) FROM {}", kind(type).table));
  };
  Ledger total{.solutions = count(EntryKind::Solution), .documents = count(EntryKind::Document)};
  add_counters(database_, total);
  ledger_file_.add_to(total);
  return total;
}

Demand Library::demand() {
  constexpr size_t kMostListed = 1000;
  Demand demand = ledger_file_.demand();
  for (const auto& [key, uses] : ledger_file_.most_used(kMostListed)) {
    const std::optional<StoredEntry> entry = find_key(key);
    if (entry && !entry->withdrawn) demand.most_used.emplace_back(*entry).uses = uses;
  }
  return demand;
}

std::vector<std::string> Library::check(bool repair) {
  repair = repair && database_.is_writable();
  std::vector<std::string> problems = database_.problems();
  const bool sound = problems.empty();
  const bool indexes_damaged = !sound && std::ranges::all_of(problems, [](const std::string& line) {
    return fold_case(line).find("fts5") != std::string::npos;
  });
  for (const Kind& each : kinds_) {
    const bool stale = repair && sound && each.has_stale_index && each.has_stale_index(*this);
    if (stale || (repair && indexes_damaged)) {
      sqlite::Transaction transaction(database_);
      each.reindex(*this);
      transaction.commit();
    }
    if (sound) std::ranges::move(each.problems(*this), std::back_inserter(problems));
  }
  for (const std::string& key : sound ? history().damaged_keys() : std::vector<std::string>()) {
    problems.push_back(fmt::format("the history of {} is damaged; import or sync a copy, or rm it",
                                   find_key(key).value_or(StoredEntry()).id));
  }
  if (repair && sound && !problems.empty()) forget_hashes();
  return problems;
}

}  // namespace kvgraft::knowledge
