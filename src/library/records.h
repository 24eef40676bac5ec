#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "library/library.h"

/// Entries as they move between libraries.
namespace kvgraft::knowledge {

/// The entry, self-contained: {"format": 2, "kind", "key", "id", "title", "updated_ms", "content",
/// "events"}. Entries with the same events give the same JSON, but for their ids. Throws Corrupt if
/// it fails its hashes.
Json record_of(Library& library, const StoredEntry& entry);

/// Throws Corrupt for a record that lacks a field, or has one of the wrong type.
[[noreturn]] void refuse_malformed(const Json::exception& error);

/// Whether a later release wrote the record, which then cannot be judged.
bool is_too_new(const Json& record);

/// The SHA-256 of a record's content and events.
std::string content_hash(const Json& record);
/// The `content_hash` of an entry's record; empty if it is damaged.
std::string hash_of(Library& library, const StoredEntry& entry);
/// Every entry with its hash. Hashes are kept, so only entries that changed since are read.
std::vector<std::pair<StoredEntry, std::string>> hashed_entries(Library& library);

/// A record of either format, as far as this library's removals leave it.
struct Incoming {
  StoredEntry head;
  const Json& content;        ///< Null if the entry is withdrawn.
  std::vector<Event> events;  ///< Empty if a removal here covers all of its content.
};
/// Throws Corrupt if it is malformed.
Incoming read_record(Library& library, const Json& record);

/// The events that stand for content which was stored at that time, with no history.
std::vector<Event> events_without_history(const Kind& kind, const StoredEntry& entry,
                                          const Json& content);

struct Merged {
  size_t added = 0;  ///< Entries that got events.
  size_t removed = 0;
  std::vector<std::string> notes;  ///< What the user should hear of.
};

// These need a transaction. Pass a record through `verify_record` first.
void merge_removal(Library& library, const Tombstone& tombstone, Merged& merged);
/// Takes the events that the library lacks. Throws Corrupt if the record is malformed.
void merge_record(Library& library, const Incoming& record, Merged& merged);

/// What to call an entry in a note.
std::string name_of(const Library& library, const Entry& entry);

}  // namespace kvgraft::knowledge
