#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "kvgraft/error.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// An entry as the library holds it.
struct StoredEntry : Entry {
  int64_t row = 0;  ///< What the tables of its kind refer to.
  /// The same on every machine: 32 hex digits from `entry_key`. Records, tombstones and the owners
  /// of state go by it, while `id` is a handle for people and unique only in this library.
  std::string key;
};

/// The key of the solution to a question, or of the document with a name.
std::string entry_key(EntryKind kind, std::string_view identity);

/// What an entry is called if nobody named it.
std::string default_id(std::string_view key);

/// The owner of the state of one text of an entry. Another text has another owner, so state that
/// outlives its text anywhere is known to be stale.
std::string owner_of(std::string_view key, std::string_view digest);
std::string_view key_of_owner(std::string_view owner);

/// The SHA-256 of a record's content. Of two records with one key and time, the greater wins.
std::string content_hash(const Json& record);

/// Whether a later release wrote the record, which then cannot be judged.
bool is_too_new(const Json& record);

/// That an entry was removed, so that an older copy elsewhere does not bring it back.
struct Tombstone {
  std::string key;
  int64_t removed_ms = 0;
};

/// One tenant's durable knowledge: a SQLite file of its own under `STORE/knowledge/`. It holds what
/// the two kinds of entry share; solutions.h and documents/ keep their own tables in `database()`.
///
/// This is one connection, for one thread at a time. Any number may be open on a file, in any
/// process. Functions that write need a transaction of the caller's unless they say otherwise.
class Library {
 public:
  /// Opens or creates it. Throws Corrupt, and touches nothing, if it is damaged or too new.
  Library(const std::filesystem::path& store_dir, std::string_view tenant);

  static bool exists(const std::filesystem::path& store_dir, std::string_view tenant);
  /// Every tenant that has a library there. A damaged file is passed to `damaged`, and left out.
  static std::vector<std::string> tenants(const std::filesystem::path& store_dir,
                                          const std::function<void(const Error&)>& damaged);

  sqlite::Database& database() { return database_; }

  /// By id, or else by a document's title.
  std::optional<StoredEntry> find(std::string_view id);
  std::optional<StoredEntry> find_key(std::string_view key);
  StoredEntry at(int64_t row);
  std::vector<StoredEntry> list(size_t offset = 0, size_t limit = SIZE_MAX);

  /// Creates the entry with `key`, or marks it as updated, and lifts its tombstone. A new entry is
  /// called `id` if that is given and free, and otherwise after its key.
  StoredEntry put(EntryKind kind, std::string_view key, std::string_view id,
                  std::string_view title);

  /// Removes an entry in a transaction of its own, leaves a tombstone, and scrubs its text from
  /// the file. Its state is the caller's to remove; see `owners`.
  void remove(const StoredEntry& entry);

  /// Overwrites what deleted rows left in the write-ahead log. Call it outside a transaction.
  void scrub();

  Ledger ledger();
  /// Adds to the ledger's counters. Call it outside a transaction. A failure is only a warning.
  void charge(const Ledger& change);

  // Moving knowledge between libraries.

  /// The entry, self-contained: {"format": 1, "kind", "key", "id", "title", "updated_ms",
  /// "content"}. Equal entries give equal JSON. Throws Corrupt if it fails its hashes.
  Json record(const StoredEntry& entry);
  /// The `content_hash` of its record; empty, which loses to any, if it is damaged.
  std::string hash(const StoredEntry& entry);
  std::vector<Tombstone> tombstones();
  /// Who owns the entry's state in the store; see `Owner`.
  std::vector<std::string> owners(const StoredEntry& entry);

  struct Merged {
    size_t added = 0;  ///< New, or newer than ours.
    size_t removed = 0;
    std::vector<std::string> notes;         ///< Conflicts that the user should hear of.
    std::vector<std::string> stale_owners;  ///< State that the caller now removes from the store.
  };
  /// Applies records and tombstones, all or nothing, in a transaction of its own. The later time
  /// wins, and then the greater hash; with `revive`, a record also beats our tombstone. Throws
  /// Corrupt on a malformed record. Pass a stranger's records through `verify_record` first.
  Merged merge(std::span<const Json> records, std::span<const Tombstone> tombstones,
               bool revive = false);

  /// What is damaged in the file, one line each. A damaged search index is no loss, and is rebuilt
  /// if `repair` is set, as is one from a release that compared questions in another way.
  std::vector<std::string> check(bool repair);

 private:
  void note_conflict(const StoredEntry& ours, const Json& theirs, bool theirs_wins, Merged& merged);
  void merge_record(const Json& record, bool revive, Merged& merged);
  /// When the entry with `key` was removed, or -1.
  int64_t removed_ms(std::string_view key);
  void bury(const Tombstone& tombstone);
  std::vector<std::string> erase(const StoredEntry& entry);

  sqlite::Database database_;
};

}  // namespace kvgraft::knowledge
