#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/json.h"
#include "base/progress.h"
#include "base/size.h"
#include "base/text.h"
#include "upkeep/bundle.h"
#include "upkeep/sync.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kRemoved = "removed";

/// What names a record in a bucket.
struct Version {
  int64_t time_ms = -1;
  std::string hash;  ///< See `hash_of`.

  auto operator<=>(const Version&) const = default;
};

/// All that a bucket has under one key.
struct Objects {
  std::set<Version> records;
  std::set<int64_t> removals;
  std::set<Version> merged;  ///< The records that the library now has all of.
};

class KnowledgeSync {
 public:
  KnowledgeSync(Transfer& transfer, store::Bucket& bucket)
      : transfer_(transfer),
        library_(transfer.library()),
        bucket_(bucket),
        folder_(store::tenant_folder(transfer.tenant()) + "knowledge/"),
        removers_(store::tenant_folder(transfer.tenant()) + "removers/") {
    for (const std::string& name : bucket_.list(folder_)) {
      const std::vector<std::string_view> fields = store::fields_of(name);
      std::array<std::byte, 16> key{};
      if (fields.size() != 3 || !from_hex(fields[0], key)) continue;
      const uint64_t time = parse_count(fields[1]).value_or(UINT64_MAX);
      if (time > INT64_MAX / 2) continue;
      if (fields[2] == kRemoved) theirs_[to_hex(key)].removals.insert(static_cast<int64_t>(time));
      if (Digest hash; from_hex(fields[2], hash))
        theirs_[to_hex(key)].records.insert({static_cast<int64_t>(time), std::string(fields[2])});
    }
  }

  void receive() {
    receive_removals();
    for (const auto& [entry, hash] : hashed_entries(library_))
      ours_[entry.key] = {entry.updated_ms, hash};
    Progress progress("receiving knowledge", theirs_.size());
    for (auto& [key, objects] : theirs_) {
      transfer_.throw_if_cancelled();
      progress.advance();
      for (const Version& version : objects.records) {
        const bool is_ours = ours_.contains(key) && ours_[key] == version;
        if (is_ours || version.time_ms <= library_.removed_ms(key) || receive_entry(key, version))
          objects.merged.insert(version);
      }
    }
  }

  /// An object is deleted only once the bucket has one that holds all of it.
  void send() {
    for (const Tombstone& tombstone : library_.tombstones()) send_removal(tombstone);
    Progress progress("sending knowledge", ours_.size());
    for (const auto& [key, ours] : ours_) {
      transfer_.throw_if_cancelled();
      progress.advance();
      Objects& objects = theirs_[key];
      if (!objects.records.contains(ours) && !send_entry(key, ours)) objects.merged.clear();
      objects.merged.erase(ours);
    }
    for (const auto& [key, objects] : theirs_) {
      for (const Version& version : objects.merged) bucket_.remove(object_of(key, version));
    }
  }

 private:
  std::string object_of(const std::string& key, const Version& version) const {
    return fmt::format("{}{}.{}.{}", folder_, key, version.time_ms, version.hash);
  }

  void receive_removals() {
    std::map<std::string, Tombstone> news;  // By "KEY.TIME".
    for (const auto& [key, objects] : theirs_) {
      const int64_t time_ms = objects.removals.empty() ? -1 : *objects.removals.rbegin();
      if (time_ms >= 0 && time_ms > library_.removed_ms(key))
        news[fmt::format("{}.{}", key, time_ms)] = {key, time_ms};
    }
    if (news.empty()) return;
    for (const std::string& name : bucket_.list(removers_)) {
      const size_t dot = name.rfind('.');
      const auto found = news.find(name.substr(0, dot));
      const std::string hex = name.substr(dot + 1);
      if (std::vector<std::byte> by(hex.size() / 2); found != news.end() && from_hex(hex, by))
        found->second.by = excerpt(repair_utf8(text_of(by)), kMaxAuthorBytes);
    }
    const auto all = news | std::views::values;
    transfer_.merge({}, std::vector<Tombstone>(all.begin(), all.end()));
  }

  void send_removal(const Tombstone& tombstone) {
    transfer_.throw_if_cancelled();
    const auto& [key, removed_ms, by] = tombstone;
    const std::set<int64_t>& removals = theirs_[key].removals;
    if (removals.empty() || *removals.rbegin() < removed_ms) {
      if (!by.empty())
        bucket_.put(fmt::format("{}{}.{}.{}", removers_, key, removed_ms, to_hex(bytes_of(by))),
                    {});
      bucket_.put(object_of(key, {removed_ms, std::string(kRemoved)}), {});
      ++transfer_.report().sent.removals;
    }
    for (const int64_t time_ms : removals) {
      if (time_ms < removed_ms) bucket_.remove(object_of(key, {time_ms, std::string(kRemoved)}));
    }
  }

  void refuse(std::string note) {
    ++transfer_.report().refused_entries;
    transfer_.report().notes.push_back(std::move(note));
  }

  bool receive_entry(const std::string& key, const Version& version) {
    const std::string object = object_of(key, version);
    const std::optional<std::string> text = bucket_.get(object, kMaxRecordBytes);
    if (!text) return false;  // Another machine has just replaced it.
    try {
      const Json record = parse_json(*text, "it");
      if (is_too_new(record))
        fail(ErrorKind::InvalidInput, "it has a newer format; upgrade kvgraft");
      if (!record.is_object() || record.value("key", Json()) != key ||
          record.value("updated_ms", Json()) != version.time_ms ||
          content_hash(record) != version.hash) {
        fail(ErrorKind::Corrupt, "it is damaged");
      }
      if (const auto objection = transfer_.objection_to(record)) {
        fail(ErrorKind::Corrupt, "{}", *objection);
      }
      transfer_.merge({&record, 1}, {});
      if (const auto entry = library_.find_key(key)) {
        ours_[key] = {entry->updated_ms, hash_of(library_, *entry)};
      }
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Corrupt && !error.is_bad_input()) throw;
      refuse(fmt::format("refused the object {:?}: {}", object, error.what()));
      return false;
    }
  }

  bool send_entry(const std::string& key, const Version& version) {
    const std::optional<std::string> text = record_at(key, version);
    if (!text) return false;
    bucket_.put(object_of(key, version), *text);
    ++transfer_.report().sent.entries;
    return true;
  }

  /// Nothing if the entry is damaged, or another process has changed it meanwhile.
  std::optional<std::string> record_at(const std::string& key, const Version& version) {
    const sqlite::Transaction snapshot(library_.database(), sqlite::Transaction::Mode::Read);
    const std::optional<StoredEntry> entry = library_.find_key(key);
    if (!entry || entry->updated_ms != version.time_ms) return std::nullopt;
    if (hash_of(library_, *entry).empty()) {
      refuse(fmt::format("did not send {}, which is damaged here; see `kvgraft check`", entry->id));
      return std::nullopt;
    }
    const Json record = record_of(library_, *entry);
    if (content_hash(record) != version.hash) return std::nullopt;
    return record_text(record);
  }

  Transfer& transfer_;
  Library& library_;
  store::Bucket& bucket_;
  std::string folder_;
  std::string removers_;
  std::map<std::string, Version> ours_;
  std::map<std::string, Objects> theirs_;
};

}  // namespace

void sync_knowledge(Transfer& transfer, store::Bucket& bucket) {
  KnowledgeSync sync(transfer, bucket);
  sync.receive();
  sync.send();
}

}  // namespace kvgraft::knowledge
