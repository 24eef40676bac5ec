#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "library/entry.h"

namespace kvgraft::knowledge {

class Library;

/// All that a library knows of one kind of entry, which keeps tables of its own in the library's
/// file. The functions run in the library's transaction.
struct Kind {
  EntryKind type = EntryKind::Solution;
  std::string_view table;       ///< The one that has a row for each entry.
  bool named_by_title = false;  ///< Whether people call an entry by its title, besides its id.

  std::string schema;  ///< Its tables in format 1.
  /// Every change to them since. All kinds share one series of formats.
  std::vector<sqlite::Migration<Library&>> migrations;

  /// The entry as it travels. Throws Corrupt if it fails its hashes.
  Json (*content)(Library&, const StoredEntry&) = nullptr;
  /// The inverse. Returns the owners of state that is now stale.
  std::vector<std::string> (*put_content)(Library&, const StoredEntry&, const Json&) = nullptr;
  /// Who owns the entry's state in the store; see `Owner`.
  std::vector<std::string> (*owners)(Library&, const StoredEntry&) = nullptr;
  /// What a prompt or a reply would repeat if it quoted the entry.
  std::vector<std::string> (*texts)(Library&, const StoredEntry&) = nullptr;
  void (*erase)(Library&, const StoredEntry&) = nullptr;
  /// Derives its search indexes again from the content.
  void (*reindex)(Library&) = nullptr;
  /// Its damaged entries, one line each.
  std::vector<std::string> (*problems)(Library&) = nullptr;

  /// Optional: erases what its entries keep of the questions that people asked.
  void (*forget_prompts)(Library&) = nullptr;
  /// Optional: whether this release would derive other indexes than those stored.
  bool (*has_stale_index)(Library&) = nullptr;
  /// Optional: what a user should hear when the content `now` replaces `was`, or nothing.
  std::string (*describe_change)(const Json& was, const Json& now) = nullptr;
  /// Optional: the content `later`, with what it should keep of an `earlier` one from elsewhere.
  /// Given its own result and the same `earlier`, it changes nothing.
  Json (*combine)(const Json& later, const Json& earlier) = nullptr;
};

}  // namespace kvgraft::knowledge
