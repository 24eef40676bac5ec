#include "library/records.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

constexpr int kRecordFormat = 1;

void require_version(std::string_view key, int64_t time_ms) {
  if (key.size() != kKeyDigits || key.find_first_not_of("0123456789abcdef") != std::string::npos) {
    fail(ErrorKind::Corrupt, "'{}' is not the key of an entry", excerpt(key));
  }
  if (time_ms < 0 || time_ms > INT64_MAX / 2) fail(ErrorKind::Corrupt, "{} is no time", time_ms);
}

/// All of a record but its content. Throws Json::exception or Error.
StoredEntry head_of(const Library& library, const Json& record) {
  if (record.at("format") != kRecordFormat) {
    fail(ErrorKind::Corrupt, "a record has format {}, and this release reads {}",
         excerpt(record["format"].dump()), kRecordFormat);
  }
  const Kind& kind = library.kind(record.at("kind").get<std::string>());
  StoredEntry head{Entry{record.at("id"), kind.type, record.at("title"), record.at("updated_ms")},
                   0, record.at("key")};
  require_version(head.key, head.updated_ms);
  return head;
}

class Merger {
 public:
  Merger(Library& library, bool revive) : library_(library), revive_(revive) {}

  void apply(const Tombstone& tombstone) {
    require_version(tombstone.key, tombstone.removed_ms);
    if (const auto entry = library_.find_key(tombstone.key)) {
      if (!tombstone.removes(*entry)) return;
      make_stale(library_.owners(*entry));
      ++merged_.removed;
    }
    library_.bury(tombstone);
  }

  void apply(const Json& record) {
    const StoredEntry head = head_of(library_, record);
    const bool buried = library_.removed_ms(head.key) >= head.updated_ms;
    const auto ours = library_.find_key(head.key);
    if (buried && !revive_) return;
    if (ours) return reconcile(record, head, *ours);
    if (buried) note("brought back {}, which had been removed", name_of(head));
    // A revived entry is dated now, to beat the tombstone's copies too.
    store(head, record.at("content"), buried ? std::nullopt : std::optional(head.updated_ms));
  }

  Merged take() { return std::move(merged_); }

 private:
  void reconcile(const Json& record, const StoredEntry& head, const StoredEntry& ours) {
    if (ours.kind != head.kind) fail(ErrorKind::Corrupt, "a record has another's key");
    const std::string our_hash = hash_of(library_, ours);
    const std::string their_hash = content_hash(record);
    const bool wins = std::tie(head.updated_ms, their_hash) > std::tie(ours.updated_ms, our_hash);
    const Json& theirs = record.at("content");
    if (our_hash.empty() || our_hash == their_hash) {
      if (wins) store(head, theirs, head.updated_ms);
      return;
    }

    const Kind& kind = library_.kind(ours.kind);
    const Json mine = kind.content(library_, ours);
    if (const auto change = wins && kind.describe_change ? kind.describe_change(mine, theirs) : "";
        !change.empty()) {
      note("a later {} {}", name_of(ours), change);
    }
    const Json& later = wins ? theirs : mine;
    const Json combined = kind.combine ? kind.combine(later, wins ? mine : theirs) : later;
    if (combined != later) {  // Any machine that combines these two gives it the same time.
      store(wins ? head : ours, combined, std::max(head.updated_ms, ours.updated_ms) + 1);
    } else if (wins) {
      store(head, theirs, head.updated_ms);
    } else if (revive_) {
      note("kept the later {}; rm it first to take the other", name_of(ours));
    }
  }

  void store(const StoredEntry& head, const Json& content, std::optional<int64_t> time_ms) {
    const StoredEntry entry = library_.put(head.kind, head.key, head.id, head.title);
    const Kind& kind = library_.kind(head.kind);
    make_stale(kind.put_content(library_, entry, content));
    // What an earlier release wrote otherwise is a new version here, and so replaces its copies.
    if (time_ms && kind.content(library_, entry) != content) ++*time_ms;
    library_.database().run("UPDATE entries SET updated_ms = ifnull(?, updated_ms) WHERE row = ?",
                            time_ms, entry.row);
    ++merged_.added;
  }

  std::string name_of(const Entry& entry) const {
    return excerpt(library_.kind(entry.kind).named_by_title ? entry.title : entry.id, 400);
  }

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    merged_.notes.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  void make_stale(std::vector<std::string> owners) {
    std::ranges::move(owners, std::back_inserter(merged_.stale_owners));
  }

  Library& library_;
  bool revive_;
  Merged merged_;
};

}  // namespace

Json record_of(Library& library, const StoredEntry& entry) {
  return {{"format", kRecordFormat},
          {"kind", to_string(entry.kind)},
          {"key", entry.key},
          {"id", entry.id},
          {"title", entry.title},
          {"updated_ms", entry.updated_ms},
          {"content", library.kind(entry.kind).content(library, entry)}};
}

bool is_too_new(const Json& record) {
  const Json format = record.is_object() ? record.value("format", Json()) : Json();
  return format.is_number() && format > kRecordFormat;
}

std::string content_hash(const Json& record) {
  return to_hex(sha256(bytes_of(dump_json(record.value("content", Json())))));
}

std::string hash_of(Library& library, const StoredEntry& entry) try {
  return content_hash(record_of(library, entry));
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Corrupt) throw;
  return "";
}

std::vector<std::pair<StoredEntry, std::string>> hashed_entries(Library& library) {
  sqlite::Database& database = library.database();
  std::vector<std::pair<StoredEntry, std::string>> hashed;
  std::vector<size_t> fresh;
  {
    const sqlite::Transaction snapshot(database, sqlite::Transaction::Mode::Read);
    auto kept = database.query("SELECT hash FROM entries ORDER BY row");
    for (const StoredEntry& entry : library.list()) {
      const bool known = kept.step() && !kept.is_null(0);
      const std::string hash = known ? kept.text(0) : hash_of(library, entry);
      if (!known) fresh.push_back(hashed.size());
      hashed.emplace_back(entry, hash);
    }
  }
  const auto is_damaged = [](const auto& each) { return each.second.empty(); };
  if (std::ranges::any_of(hashed, is_damaged)) {  // Damage seldom comes alone.
    library.forget_hashes();
    for (auto& [entry, hash] : hashed) hash = hash_of(library, entry);
    return hashed;
  }
  if (fresh.empty() || !database.is_writable()) return hashed;
  sqlite::Transaction transaction(database);
  for (const size_t index : fresh) {
    const auto& [entry, hash] = hashed[index];
    database.run("UPDATE entries SET hash = ? WHERE key = ? AND updated_ms = ?", hash, entry.key,
                 entry.updated_ms);
  }
  transaction.commit();
  return hashed;
}

Merged merge_records(Library& library, std::span<const Json> records,
                     std::span<const Tombstone> tombstones, bool revive) {
  Merger merger(library, revive);
  sqlite::Transaction transaction(library.database());
  for (const Tombstone& tombstone : tombstones) merger.apply(tombstone);
  try {
    for (const Json& record : records) merger.apply(record);
  } catch (const Json::exception& error) {
    fail(ErrorKind::Corrupt, "a record is malformed: {}", excerpt(error.what(), 160));
  }
  transaction.commit();
  Merged merged = merger.take();
  if (!merged.stale_owners.empty() && !transaction.is_nested()) library.scrub();
  return merged;
}

}  // namespace kvgraft::knowledge
