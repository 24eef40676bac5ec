#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "library/library.h"

/// Entries as they move between libraries.
namespace kvgraft::knowledge {

/// The entry, self-contained: {"format": 1, "kind", "key", "id", "title", "updated_ms",
/// "content"}. Equal entries give equal JSON. Throws Corrupt if it fails its hashes.
Json record_of(Library& library, const StoredEntry& entry);

/// Whether a later release wrote the record, which then cannot be judged.
bool is_too_new(const Json& record);

/// The SHA-256 of a record's content. Of two records with one key and time, the greater wins.
std::string content_hash(const Json& record);
/// The `content_hash` of an entry's record; empty, which loses to any, if it is damaged.
std::string hash_of(Library& library, const StoredEntry& entry);
/// Every entry with its hash. Hashes are kept, so only entries that changed since are read.
std::vector<std::pair<StoredEntry, std::string>> hashed_entries(Library& library);

struct Merged {
  size_t added = 0;  ///< New, or newer than ours.
  size_t removed = 0;
  std::vector<std::string> notes;         ///< Conflicts that the user should hear of.
  std::vector<std::string> stale_owners;  ///< State that the caller now removes from the store.
};

/// Applies records and tombstones, all or nothing, in a transaction of its own. The later time
/// wins, and then the greater hash, though
/// a Kind may `combine` the two. With `revive`, a record also beats our tombstone. Throws
/// Corrupt on a malformed record. Pass a stranger's records through `verify_record` first.
Merged merge_records(Library& library, std::span<const Json> records,
                     std::span<const Tombstone> tombstones, bool revive = false);

}  // namespace kvgraft::knowledge
