#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "library/entry.h"
#include "library/history.h"

namespace kvgraft::knowledge {

class Library;

/// An event's value, as people read it.
struct Shown {
  std::string question;  ///< Empty if it is the entry's own, or is not known.
  std::string text;
  std::string code;
};

/// All that a library knows of one kind of entry, which keeps tables of its own in the library's
/// file. The functions run in the library's transaction.
struct Kind {
  EntryKind type = EntryKind::Solution;
  std::string_view table;       ///< The one that has a row for each entry.
  bool named_by_title = false;  ///< Whether people call an entry by its title, besides its id.

  std::string schema;  ///< Its tables in format 1.
  /// Every change to them since. All kinds share one series of formats.
  std::vector<sqlite::Migration<Library&>> migrations;

  /// The entry as it stands. Throws Corrupt if it fails its hashes.
  Json (*content)(Library&, const StoredEntry&) = nullptr;
  /// The events that add up to the content of a record of format 1. They lack key and times.
  std::vector<Event> (*events_in)(const Json& content) = nullptr;
  /// Throws Corrupt or Json::exception if the event's value is malformed.
  Shown (*show)(const Event&) = nullptr;
  // A kind has one of these two. Both return the owners of state that is now stale.
  /// Brings its tables up to the event that stands for one subject.
  std::vector<std::string> (*apply)(Library&, const StoredEntry&, std::string_view) = nullptr;
  /// The inverse of `content`, for a kind whose events do not hold that.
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
  History::Disagree disagree = nullptr;  ///< Optional.
  std::string_view files;  ///< Optional: a query for the paths of the files that its entries read.
};

}  // namespace kvgraft::knowledge
