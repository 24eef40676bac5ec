#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/sqlite.h"
#include "kvgraft/error.h"
#include "library/entry.h"
#include "library/history.h"
#include "library/kind.h"
#include "library/ledger.h"

namespace kvgraft::knowledge {

/// One tenant's durable knowledge: a SQLite file of its own under `STORE/knowledge/`. It holds what
/// all entries share; each Kind keeps its own tables in `database()`.
///
/// This is one connection, for one thread at a time. Any number may be open on a file, in any
/// process. Functions that write need a transaction of the caller's unless they say otherwise.
class Library {
 public:
  /// Opens, creates or migrates it. Throws, and touches nothing, if it is damaged or too new.
  /// `kinds` must outlive it.
  Library(const std::filesystem::path& store_dir, std::string_view tenant,
          std::span<const Kind> kinds);
  /// Opens one of `files`.
  Library(const std::filesystem::path& file, std::span<const Kind> kinds,
          std::string_view tenant = {});

  static bool exists(const std::filesystem::path& store_dir, std::string_view tenant);
  /// The libraries of all tenants.
  static std::vector<std::filesystem::path> files(const std::filesystem::path& store_dir);

  sqlite::Database& database() { return database_; }
  History history() { return History(database_); }
  std::string tenant();
  /// See table_folder.h.
  const std::filesystem::path& table_folder() const { return table_folder_; }
  std::vector<std::filesystem::path> files_read();

  /// Throws Corrupt for an unknown name.
  const Kind& kind(std::string_view name) const;
  const Kind& kind(EntryKind type) const { return kind(to_string(type)); }

  /// By id, or else the first of the entries that go by this title.
  std::optional<StoredEntry> find(std::string_view id);
  /// Those that were added to this very store come first, and then the newer ones.
  std::vector<StoredEntry> titled(EntryKind type, std::string_view title);
  std::optional<StoredEntry> find_key(std::string_view key);
  StoredEntry at(int64_t row);
  /// Those that are not withdrawn.
  std::vector<StoredEntry> list(size_t offset = 0, size_t limit = SIZE_MAX);
  std::vector<StoredEntry> all();
  std::vector<std::string> owners(const StoredEntry& entry) {
    return kind(entry.kind).owners(*this, entry);
  }

  /// Finds or creates the entry with `key`. A new one is called `id` if that is given and free, and
  /// otherwise after its key. The caller then records or merges an event for it.
  StoredEntry put(EntryKind type, std::string_view key, std::string_view id,
                  std::string_view title);

  /// Makes a change now. Unless `event` says what it replaces, it replaces the event that stands
  /// for its subject, and those that compete with no higher rank than its own. A `since_ms` of 0
  /// becomes the time of the change.
  Event record(const StoredEntry& entry, Event event);
  /// Adds events from elsewhere, and returns whether any was new. With `mend`, the entry is derived
  /// from its events again in any case.
  bool merge(const StoredEntry& entry, std::span<const Event> events, bool mend = false);
  /// The owners of the state that changes have made stale since the last call.
  std::vector<std::string> take_stale_owners() { return std::exchange(stale_owners_, {}); }
  void make_stale(std::vector<std::string> owners);

  /// Keeps what listings show of a deposit. With nothing, it is withdrawn.
  void set_attestation(const StoredEntry& entry, const std::optional<Attestation>& attestation);

  /// Notes that this store has the entry from its own user, and not only from a bundle or a bucket.
  void mark_added_here(const StoredEntry& entry);

  /// Removes entries in a transaction of its own, leaves tombstones, and scrubs their text from
  /// the file. All else is the caller's to remove; see removal.h.
  void remove(std::span<const StoredEntry> entries, const std::string& by);
  /// Records a removal, and erases what it covers: the entry, unless that has been answered anew.
  void bury(const Tombstone& tombstone);
  std::vector<Tombstone> tombstones();
  /// When the entry with `key` was removed, or -1.
  int64_t removed_ms(std::string_view key);

  /// Overwrites what deleted rows left in the write-ahead log. Call it outside a transaction.
  void scrub();
  /// The same for the whole file, which takes time in proportion to its size.
  void purge();

  Ledger ledger();
  Demand demand();
  /// Adds to the ledger's counters, whoever is writing to the library. A failure is a warning.
  void charge(const Ledger& change) { ledger_file_.charge(change); }
  LedgerFile& ledger_file() { return ledger_file_; }

  /// Erases all that is kept of what people asked: last answers, questions in review, chats, and
  /// the words of rejected questions. It takes transactions of its own.
  void forget_prompts();

  /// Drops the hashes that `hashed_entries` keeps. The next sync then reads every entry, and takes
  /// the bucket's copy of any that is damaged.
  void forget_hashes() { database_.run("UPDATE entries SET hash = NULL WHERE hash IS NOT NULL"); }

  /// What is damaged in the file, one line each. A damaged search index is no loss, and is rebuilt
  /// if `repair` is set, as is one from a release that derived it in another way.
  std::vector<std::string> check(bool repair);

 private:
  sqlite::Schema schema(std::string_view tenant);
  template <class... Args>
  std::vector<StoredEntry> select(std::string_view condition, const Args&... args);
  /// Finds anew which events stand for these subjects, and applies them.
  void recount(const StoredEntry& entry, const std::set<std::string>& subjects);
  void apply(const StoredEntry& entry, std::string_view subject);

  std::vector<std::string> stale_owners_;
  std::span<const Kind> kinds_;
  sqlite::Database database_;
  LedgerFile ledger_file_;
  std::filesystem::path table_folder_;
};

}  // namespace kvgraft::knowledge
