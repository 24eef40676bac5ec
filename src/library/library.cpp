#include "library/library.h"

#include <sqlite3.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "documents/documents.h"
#include "solutions/solutions.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

constexpr int32_t kApplicationId = 0x4B56474B;  // "KVGK"
constexpr int kSchemaVersion = 1;
constexpr int kRecordFormat = 1;
constexpr size_t kKeyDigits = 32;
constexpr size_t kIdDigits = 12;

constexpr std::string_view kSchema = R"(
  CREATE TABLE entries (
    row INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL, title TEXT NOT NULL, updated_ms INTEGER NOT NULL);
  CREATE INDEX document_titles ON entries (title) WHERE kind = 'document';
  CREATE TABLE tombstones (key TEXT PRIMARY KEY, removed_ms INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TABLE ledger (tokens_spent, tokens_saved, recalled, rebound, adapted);
  INSERT INTO ledger VALUES (0, 0, 0, 0, 0);
  CREATE TABLE tenant (name TEXT NOT NULL);
)";

std::string short_hash(Sha256& hash) { return to_hex(hash.finish()).substr(0, kKeyDigits); }

/// A tenant's name is a user's text, so it never becomes part of a path.
fs::path file_of(const fs::path& store_dir, std::string_view tenant) {
  const std::string name = tenant.empty() ? "default" : short_hash(Sha256().field(tenant));
  return store_dir / "knowledge" / (name + ".db");
}

sqlite::Database open(const fs::path& file, std::string_view tenant) {
  const std::string sql =
      fmt::format("{}{}{}INSERT INTO tenant VALUES (CAST(x'{}' AS TEXT));", kSchema,
                  solutions::schema(), documents::schema(), to_hex(bytes_of(tenant)));
  return {file, {.application_id = kApplicationId, .version = kSchemaVersion, .sql = sql}};
}

int64_t now_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

template <class... Args>
std::vector<StoredEntry> select(sqlite::Database& database, std::string_view condition,
                                const Args&... args) {
  const std::string sql =
      fmt::format("SELECT row, key, id, kind, title, updated_ms FROM entries {}", condition);
  std::vector<StoredEntry> entries;
  for (auto rows = database.query(sql, args...); rows.step();) {
    const EntryKind kind = rows.text(3) == "document" ? EntryKind::Document : EntryKind::Solution;
    entries.push_back(
        {{rows.text(2), kind, rows.text(4), rows.integer(5)}, rows.integer(0), rows.text(1)});
  }
  return entries;
}

std::optional<StoredEntry> first(std::vector<StoredEntry> entries) {
  if (entries.empty()) return std::nullopt;
  return std::move(entries.front());
}

void require_key(std::string_view key) {
  if (key.size() != kKeyDigits || key.find_first_not_of("0123456789abcdef") != std::string::npos) {
    fail(ErrorKind::Corrupt, "'{}' is not the key of an entry", excerpt(key));
  }
}

void require_time(int64_t time_ms) {
  if (time_ms < 0 || time_ms > INT64_MAX / 2) fail(ErrorKind::Corrupt, "{} is no time", time_ms);
}

/// The head of a record. Throws Json::exception or Error.
StoredEntry head_of(const Json& record) {
  if (record.at("format") != kRecordFormat) {
    fail(ErrorKind::Corrupt, "a record has format {}, and this release reads {}",
         excerpt(record["format"].dump()), kRecordFormat);
  }
  const std::string kind = record.at("kind");
  if (kind != "solution" && kind != "document") {
    fail(ErrorKind::Corrupt, "a record is of the unknown kind '{}'", excerpt(kind));
  }
  StoredEntry head{{record.at("id"), kind == "document" ? EntryKind::Document : EntryKind::Solution,
                    record.at("title"), record.at("updated_ms")},
                   0,
                   record.at("key")};
  require_key(head.key);
  require_time(head.updated_ms);
  return head;
}

std::string name_of(const Entry& entry) {
  return excerpt(entry.kind == EntryKind::Document ? entry.title : entry.id, 400);
}

void append(std::vector<std::string>& to, const std::vector<std::string>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

std::string entry_key(EntryKind kind, std::string_view identity) {
  return short_hash(Sha256().field(to_string(kind)).field(identity));
}

std::string default_id(std::string_view key) { return std::string(key.substr(0, kIdDigits)); }

std::string owner_of(std::string_view key, std::string_view digest) {
  return fmt::format("{}-{}", key, digest);
}

std::string_view key_of_owner(std::string_view owner) { return owner.substr(0, kKeyDigits); }

std::string content_hash(const Json& record) {
  return to_hex(sha256(bytes_of(dump_json(record.value("content", Json())))));
}

bool is_too_new(const Json& record) {
  const Json format = record.is_object() ? record.value("format", Json()) : Json();
  return format.is_number() && format > kRecordFormat;
}

Library::Library(const fs::path& store_dir, std::string_view tenant)
    : database_(open(file_of(store_dir, tenant), tenant)) {}

bool Library::exists(const fs::path& store_dir, std::string_view tenant) {
  return size_of_file(file_of(store_dir, tenant)).has_value();
}

std::vector<std::string> Library::tenants(const fs::path& store_dir,
                                          const std::function<void(const Error&)>& damaged) {
  std::vector<std::string> names;
  for (const fs::path& file : list_dir(store_dir / "knowledge")) {
    if (file.extension() != ".db") continue;
    try {
      sqlite::Database database = open(store_dir / "knowledge" / file.filename(), "");
      if (auto row = database.query("SELECT name FROM tenant"); row.step()) {
        names.push_back(row.text(0));
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Corrupt) throw;
      damaged(error);
    }
  }
  return names;
}

std::optional<StoredEntry> Library::find(std::string_view id) {
  if (auto entry = first(select(database_, "WHERE id = ?", id))) return entry;
  return first(select(database_, "WHERE kind = 'document' AND title = ?", id));
}

std::optional<StoredEntry> Library::find_key(std::string_view key) {
  return first(select(database_, "WHERE key = ?", key));
}

StoredEntry Library::at(int64_t row) {
  auto entry = first(select(database_, "WHERE row = ?", row));
  if (!entry) fail(ErrorKind::Corrupt, "the library lacks entry {}; run kvgraft check", row);
  return std::move(*entry);
}

std::vector<StoredEntry> Library::list(size_t offset, size_t limit) {
  const auto clamped = [](size_t count) { return std::min<size_t>(count, INT64_MAX); };
  return select(database_, "ORDER BY row LIMIT ? OFFSET ?", clamped(limit), clamped(offset));
}

StoredEntry Library::put(EntryKind kind, std::string_view key, std::string_view id,
                         std::string_view title) {
  const auto old = find_key(key);
  // A change must be later than what it replaces, even if that came from a clock that runs ahead.
  const int64_t time = std::max({now_ms(), old ? old->updated_ms + 1 : 0, removed_ms(key) + 1});
  database_.run("DELETE FROM tombstones WHERE key = ?", key);
  if (old) {
    database_.run("UPDATE entries SET title = ?, updated_ms = ? WHERE row = ?", title, time,
                  old->row);
    return at(old->row);
  }
  std::string free_id = id.empty() ? default_id(key) : std::string(id);
  while (find(free_id)) free_id += "-" + std::string(key.substr(0, 6));
  database_.run("INSERT INTO entries (key, id, kind, title, updated_ms) VALUES (?, ?, ?, ?, ?)",
                key, free_id, to_string(kind), title, time);
  return at(database_.last_insert_id());
}

void Library::remove(const StoredEntry& entry) {
  sqlite::Transaction transaction(database_);
  if (const auto current = find_key(entry.key)) {
    erase(*current);
    bury({entry.key, std::max(now_ms(), current->updated_ms + 1)});
  }
  transaction.commit();
  scrub();
}

void Library::scrub() {
  if (!database_.scrub()) log::warn("removed text stays in the library's log while it is in use");
}

Ledger Library::ledger() {
  auto row = database_.query(
      "SELECT (SELECT count(*) FROM solutions), (SELECT count(*) FROM entries WHERE kind = "
      "'document'), tokens_spent, tokens_saved, recalled, rebound, adapted FROM ledger");
  if (!row.step()) return {};
  const auto count = [&](int column) { return static_cast<uint64_t>(row.integer(column)); };
  return {count(0), count(1), count(2), count(3), count(4), count(5), count(6)};
}

void Library::charge(const Ledger& change) {
  // Bookkeeping is worth neither a wait for the disk nor the loss of an answer.
  database_.execute("PRAGMA synchronous = NORMAL");
  try {
    database_.run(
        "UPDATE ledger SET tokens_spent = tokens_spent + ?, tokens_saved = tokens_saved + ?, "
        "recalled = recalled + ?, rebound = rebound + ?, adapted = adapted + ?",
        change.tokens_spent, change.tokens_saved, change.recalled, change.rebound, change.adapted);
  } catch (const Error& error) {
    log::warn("the ledger was not updated: {}", error.what());
  }
  database_.execute("PRAGMA synchronous = FULL");
}

Json Library::record(const StoredEntry& entry) {
  return {{"format", kRecordFormat},
          {"kind", to_string(entry.kind)},
          {"key", entry.key},
          {"id", entry.id},
          {"title", entry.title},
          {"updated_ms", entry.updated_ms},
          {"content", entry.kind == EntryKind::Document ? documents::content(*this, entry)
                                                        : solutions::content(*this, entry)}};
}

std::string Library::hash(const StoredEntry& entry) {
  try {
    return content_hash(record(entry));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Corrupt) throw;
    return "";
  }
}

std::vector<Tombstone> Library::tombstones() {
  std::vector<Tombstone> all;
  for (auto rows = database_.query("SELECT key, removed_ms FROM tombstones"); rows.step();) {
    all.push_back({rows.text(0), rows.integer(1)});
  }
  return all;
}

std::vector<std::string> Library::owners(const StoredEntry& entry) {
  return entry.kind == EntryKind::Document ? documents::owners(*this, entry)
                                           : solutions::owners(*this, entry);
}

Library::Merged Library::merge(std::span<const Json> records, std::span<const Tombstone> tombstones,
                               bool revive) {
  Merged merged;
  sqlite::Transaction transaction(database_);
  for (const Tombstone& tombstone : tombstones) {
    require_key(tombstone.key);
    require_time(tombstone.removed_ms);
    const auto entry = find_key(tombstone.key);
    if (entry && entry->updated_ms > tombstone.removed_ms) continue;
    if (entry) append(merged.stale_owners, erase(*entry));
    merged.removed += entry.has_value();
    bury(tombstone);
  }
  try {
    for (const Json& record : records) merge_record(record, revive, merged);
  } catch (const Json::exception& error) {
    fail(ErrorKind::Corrupt, "a record is malformed: {}", excerpt(error.what(), 160));
  }
  transaction.commit();
  if (!merged.stale_owners.empty() && sqlite3_get_autocommit(database_.handle())) scrub();
  return merged;
}

void Library::merge_record(const Json& record, bool revive, Merged& merged) {
  const StoredEntry head = head_of(record);
  const auto ours = find_key(head.key);
  const bool buried = removed_ms(head.key) >= head.updated_ms;
  if (ours && ours->kind != head.kind) fail(ErrorKind::Corrupt, "a record has another's key");
  const std::string our_hash = ours ? hash(*ours) : "";
  const std::string their_hash = ours ? content_hash(record) : "";
  const bool ours_wins =
      ours && std::tie(ours->updated_ms, our_hash) >= std::tie(head.updated_ms, their_hash);
  const bool takes_theirs = !ours_wins && (!buried || revive);
  if (ours && !our_hash.empty() && our_hash != their_hash) {
    note_conflict(*ours, record, takes_theirs, merged);
  }
  if (!takes_theirs) return;
  const StoredEntry entry = put(head.kind, head.key, head.id, head.title);
  // A revived entry keeps the new time that `put` gave it, to beat the tombstone's copies too.
  if (!buried) {
    database_.run("UPDATE entries SET updated_ms = ? WHERE row = ?", head.updated_ms, entry.row);
  }
  if (buried)
    merged.notes.push_back(fmt::format("brought back {}, which had been removed", name_of(entry)));
  const Json& content = record.at("content");
  append(merged.stale_owners, head.kind == EntryKind::Document
                                  ? documents::put_content(*this, entry, content)
                                  : solutions::put_content(*this, entry, content));
  ++merged.added;
}

void Library::note_conflict(const StoredEntry& ours, const Json& theirs, bool theirs_wins,
                            Merged& merged) {
  if (!theirs_wins) {
    merged.notes.push_back(
        fmt::format("kept the later {}; rm it first to take the other", name_of(ours)));
  } else if (ours.kind == EntryKind::Solution) {
    const std::string was = solutions::content(*this, ours).at("answer");
    const std::string now = theirs.at("content").at("answer");
    if (was == now) return;
    merged.notes.push_back(fmt::format("a later {} changed its answer from {:?} to {:?}",
                                       name_of(ours), excerpt(was), excerpt(now)));
  }
}

std::vector<std::string> Library::check(bool repair) {
  std::vector<std::string> problems = database_.problems();
  const auto in_an_index = [](const std::string& problem) {
    return fold_case(problem).find("fts5") != std::string::npos;
  };
  if (repair && (problems.empty() ? solutions::has_stale_index(*this)
                                  : std::ranges::all_of(problems, in_an_index))) {
    sqlite::Transaction transaction(database_);
    solutions::reindex(*this);
    documents::reindex(*this);
    transaction.commit();
  }
  if (!problems.empty()) return problems;
  problems = solutions::problems(*this);
  append(problems, documents::problems(*this));
  return problems;
}

int64_t Library::removed_ms(std::string_view key) {
  auto row = database_.query("SELECT removed_ms FROM tombstones WHERE key = ?", key);
  return row.step() ? row.integer(0) : -1;
}

void Library::bury(const Tombstone& tombstone) {
  database_.run("INSERT OR REPLACE INTO tombstones VALUES (?, ?)", tombstone.key,
                std::max(tombstone.removed_ms, removed_ms(tombstone.key)));
}

std::vector<std::string> Library::erase(const StoredEntry& entry) {
  std::vector<std::string> stale = owners(entry);
  entry.kind == EntryKind::Document ? documents::erase(*this, entry)
                                    : solutions::erase(*this, entry);
  database_.run("DELETE FROM entries WHERE row = ?", entry.row);
  return stale;
}

}  // namespace kvgraft::knowledge
