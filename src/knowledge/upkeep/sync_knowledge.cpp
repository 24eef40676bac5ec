#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/progress.h"
#include "knowledge/upkeep/bundle.h"
#include "knowledge/upkeep/sync.h"

namespace kvgraft {
namespace knowledge {
namespace {

constexpr std::string_view kRemoved = "removed";

/// Later is greater, and at the same time a removal wins.
struct Version {
  int64_t time_ms = -1;
  bool removed = false;

  auto operator<=>(const Version&) const = default;
};

/// An object called KEY.TIME.removed, or KEY.TIME.SHA256 if it holds the entry.
struct Object {
  Version version;
  std::string name;

  auto operator<=>(const Object&) const = default;
};

class KnowledgeSync {
 public:
  KnowledgeSync(Transfer& transfer, store::Bucket& bucket)
      : transfer_(transfer),
        bucket_(bucket),
        folder_(store::tenant_folder(transfer.tenant()) + "knowledge/") {
    for (const std::string& name : bucket_.list(folder_)) {
      const std::vector<std::string_view> fields = store::fields_of(name);
      std::array<std::byte, 16> key{};
      if (fields.size() != 3 || !from_hex(fields[0], key)) continue;
      const uint64_t time = store::parse_number(fields[1]).value_or(UINT64_MAX);
      if (time > INT64_MAX) continue;
      theirs_[to_hex(key)].insert({{static_cast<int64_t>(time), fields[2] == kRemoved}, name});
    }
  }

  void receive() {
    std::map<std::string, Version> ours = our_versions();
    std::vector<Tombstone> tombstones;
    Progress progress("receiving knowledge", theirs_.size());
    for (const auto& [key, objects] : theirs_) {
      transfer_.throw_if_cancelled();
      progress.advance();
      const Object& latest = *objects.rbegin();
      if (latest.version <= ours[key]) continue;
      if (latest.version.removed) {
        tombstones.push_back({key, latest.version.time_ms});
      } else {
        receive_entry(key, latest);
      }
    }
    if (!tombstones.empty()) transfer_.merge({}, tombstones, /*revive=*/false);
  }

  void send() {
    const std::map<std::string, Version> ours = our_versions();
    Progress progress("sending knowledge", ours.size());
    for (const auto& [key, version] : ours) {
      transfer_.throw_if_cancelled();
      progress.advance();
      const std::set<Object>& objects = theirs_[key];
      const bool is_news = objects.empty() || objects.rbegin()->version < version;
      if (is_news && !send_version(key, version)) continue;
      for (const Object& object : objects) {
        if (object.version < version) bucket_.remove(folder_ + object.name);
      }
    }
  }

 private:
  std::map<std::string, Version> our_versions() {
    std::map<std::string, Version> versions;
    for (const Tombstone& tombstone : transfer_.library().tombstones()) {
      versions[tombstone.key] = {tombstone.removed_ms, true};
    }
    for (const StoredEntry& entry : transfer_.library().list()) {
      versions[entry.key] = {entry.updated_ms, false};
    }
    return versions;
  }

  void receive_entry(const std::string& key, const Object& object) {
    const std::optional<std::string> text = bucket_.get(folder_ + object.name, kMaxRecordBytes);
    if (!text) return;  // Another machine has just replaced it.
    try {
      const Json record = parse_json(*text, "it");
      if (!record.is_object() || record.value("key", Json()) != key ||
          record.value("updated_ms", Json()) != object.version.time_ms ||
          !object.name.ends_with(to_hex(sha256(bytes_of(*text))))) {
        fail(ErrorKind::Corrupt, "it is damaged");
      }
      if (const auto objection = transfer_.objection_to(record)) {
        fail(ErrorKind::Corrupt, "{}", *objection);
      }
      transfer_.merge({&record, 1}, {}, /*revive=*/false);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Corrupt && !error.is_bad_input()) throw;
      ++transfer_.report().refused_entries;
      transfer_.report().notes.push_back(
          fmt::format("refused the object {:?}: {}", folder_ + object.name, error.what()));
    }
  }

  /// False if another process has changed the entry meanwhile.
  bool send_version(const std::string& key, Version version) {
    const std::string stem = fmt::format("{}{}.{}.", folder_, key, version.time_ms);
    if (version.removed) {
      bucket_.put(stem + std::string(kRemoved), {});
      ++transfer_.report().sent.removals;
      return true;
    }
    const std::optional<std::string> text = record_at(key, version);
    if (!text) return false;
    bucket_.put(stem + to_hex(sha256(bytes_of(*text))), *text);
    ++transfer_.report().sent.entries;
    return true;
  }

  std::optional<std::string> record_at(const std::string& key, Version version) {
    Library& library = transfer_.library();
    const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
    const std::optional<StoredEntry> entry = library.find_key(key);
    if (!entry || entry->updated_ms != version.time_ms) return std::nullopt;
    return record_text(library.record(*entry));
  }

  Transfer& transfer_;
  store::Bucket& bucket_;
  std::string folder_;
  std::map<std::string, std::set<Object>> theirs_;
};

}  // namespace

void sync_knowledge(Transfer& transfer, store::Bucket& bucket) {
  KnowledgeSync sync(transfer, bucket);
  sync.receive();
  sync.send();
}

}  // namespace knowledge

TransferReport sync_bucket(const Options& options, std::string_view url,
                           const TransferOptions& choices) {
  store::Bucket bucket(url, {.cancel = choices.cancel});
  knowledge::Transfer transfer(options, choices);
  knowledge::StateSync state(transfer, bucket);
  sync_knowledge(transfer, bucket);
  state.run();
  return transfer.report();
}

}  // namespace kvgraft
