#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/json.h"
#include "base/progress.h"
#include "base/size.h"
#include "upkeep/bundle.h"
#include "upkeep/sync.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kRemoved = "removed";

/// Later is greater. At the same time a removal wins, and then the greater hash.
struct Version {
  int64_t time_ms = -1;
  bool removed = false;
  std::string hash;  ///< See `hash_of`.

  auto operator<=>(const Version&) const = default;
};

class KnowledgeSync {
 public:
  KnowledgeSync(Transfer& transfer, store::Bucket& bucket)
      : transfer_(transfer),
        library_(transfer.library()),
        bucket_(bucket),
        folder_(store::tenant_folder(transfer.tenant()) + "knowledge/") {
    for (const std::string& name : bucket_.list(folder_)) {
      const std::vector<std::string_view> fields = store::fields_of(name);
      std::array<std::byte, 16> key{};
      if (fields.size() != 3 || !from_hex(fields[0], key)) continue;
      const uint64_t time = parse_count(fields[1]).value_or(UINT64_MAX);
      const bool removed = fields[2] == kRemoved;
      if (Digest hash; time > INT64_MAX || !(removed || from_hex(fields[2], hash))) continue;
      theirs_[to_hex(key)].insert(
          {static_cast<int64_t>(time), removed, std::string(removed ? "" : fields[2])});
    }
    for (const Tombstone& tombstone : library_.tombstones()) {
      ours_[tombstone.key] = {tombstone.removed_ms, true};
    }
    for (const auto& [entry, hash] : hashed_entries(library_)) {
      ours_[entry.key] = {entry.updated_ms, false, hash};
    }
  }

  void receive() {
    std::vector<Tombstone> tombstones;
    Progress progress("receiving knowledge", theirs_.size());
    for (const auto& [key, versions] : theirs_) {
      transfer_.throw_if_cancelled();
      progress.advance();
      const Version& latest = *versions.rbegin();
      const bool is_news = !ours_.contains(key) || latest > ours_[key];
      if (is_news && latest.removed) {
        tombstones.push_back({key, latest.time_ms});
        ours_[key] = latest;
      } else if (!is_news || receive_entry(key, latest)) {
        combine_earlier(key, versions);
      }
    }
    if (!tombstones.empty()) transfer_.merge({}, tombstones, /*revive=*/false);
  }

  void send() {
    Progress progress("sending knowledge", ours_.size());
    for (const auto& [key, ours] : ours_) {
      transfer_.throw_if_cancelled();
      progress.advance();
      const std::set<Version>& versions = theirs_[key];
      const bool is_news = versions.empty() || *versions.rbegin() < ours;
      if (is_news && !send_version(key, ours)) continue;
      for (const Version& version : versions) {
        if (version < ours) bucket_.remove(object_of(key, version));
      }
    }
  }

 private:
  std::string object_of(const std::string& key, const Version& version) const {
    return fmt::format("{}{}.{}.{}", folder_, key, version.time_ms,
                       version.removed ? kRemoved : version.hash);
  }

  void refuse(std::string note) {
    ++transfer_.report().refused_entries;
    transfer_.report().notes.push_back(std::move(note));
  }

  /// A version that has lost may still hold what people said of the entry on another machine.
  void combine_earlier(const std::string& key, const std::set<Version>& versions) {
    const Version ours = ours_[key];
    if (ours.removed || (versions.size() == 1 && *versions.begin() == ours)) return;
    const std::optional<StoredEntry> entry = library_.find_key(key);
    if (!entry || !library_.kind(entry->kind).combine) return;
    for (const Version& version : versions | std::views::reverse) {
      if (version.removed) break;
      if (version < ours && version.hash != ours.hash) receive_entry(key, version);
    }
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
      transfer_.merge({&record, 1}, {}, /*revive=*/false);
      if (const auto entry = library_.find_key(key)) {
        ours_[key] = {entry->updated_ms, false, hash_of(library_, *entry)};
      }
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Corrupt && !error.is_bad_input()) throw;
      refuse(fmt::format("refused the object {:?}: {}", object, error.what()));
      return false;
    }
  }

  bool send_version(const std::string& key, const Version& version) {
    const std::optional<std::string> text = version.removed ? "" : record_at(key, version);
    if (!text) return false;
    bucket_.put(object_of(key, version), *text);
    ++(version.removed ? transfer_.report().sent.removals : transfer_.report().sent.entries);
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
  std::map<std::string, Version> ours_;
  std::map<std::string, std::set<Version>> theirs_;
};

}  // namespace

void sync_knowledge(Transfer& transfer, store::Bucket& bucket) {
  KnowledgeSync sync(transfer, bucket);
  sync.receive();
  sync.send();
}

}  // namespace kvgraft::knowledge
