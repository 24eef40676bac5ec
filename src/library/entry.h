#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

inline constexpr size_t kKeyDigits = 32;
inline constexpr size_t kMaxIdBytes = 200;

/// An entry as the library holds it.
struct StoredEntry : Entry {
  int64_t row = 0;  ///< What the tables of its kind refer to.
  /// The same on every machine: hex digits from `entry_key`. Records, tombstones and the owners of
  /// state go by it, while `id` is a handle for people and unique only in this library.
  std::string key;
  bool added_here = false;  ///< See `Library::mark_added_here`. It never travels.
  bool withdrawn = false;   ///< Only its history is left, since its first change was undone.
};

/// That an entry was removed. It stays for good, and erases each change that rests on what the
/// entry said until then, wherever a copy of that turns up.
struct Tombstone {
  std::string key;
  int64_t removed_ms = 0;
  std::string by;
};

/// The key of the solution to a question, or of a document; see `documents::key_of`.
std::string entry_key(EntryKind kind, std::string_view identity);

/// What an entry is called if nobody named it.
std::string default_id(std::string_view key);

/// All that a tombstone keeps of an id, which is a user's text.
std::string hash_of_id(std::string_view id);

/// The owner of the state of one text of an entry. Another text has another owner, so state that
/// outlives its text anywhere is known to be stale.
std::string owner_of(std::string_view key, std::string_view digest);
std::string_view key_of_owner(std::string_view owner);

/// The inverse of `to_string`. Throws Corrupt.
Attester attester_called(std::string_view name);

inline constexpr size_t kMaxAuthorBytes = 100;

/// `name`, or if that is empty the login name. Throws InvalidInput unless it is one short line.
std::string author_called(std::string_view name);

}  // namespace kvgraft::knowledge
