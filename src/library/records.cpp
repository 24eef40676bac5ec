#include "library/records.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

constexpr int kRecordFormat = 2;

void require_version(std::string_view key, int64_t time_ms) {
  if (key.size() != kKeyDigits || key.find_first_not_of("0123456789abcdef") != std::string::npos) {
    fail(ErrorKind::Corrupt, "'{}' is not the key of an entry", excerpt(key));
  }
  if (time_ms < 0 || time_ms > INT64_MAX / 2) fail(ErrorKind::Corrupt, "{} is no time", time_ms);
}

std::string named(const std::string& by) { return by.empty() ? "someone" : excerpt(by); }

/// The entry's own content, and how many events dispute anything of it.
struct Standing {
  Event event;
  size_t rivals = 0;

  static Standing of(Library& library, const StoredEntry& entry) {
    return {library.history().standing(entry.key).value_or(Event()),
            library.history().rivals_of(entry.key).size()};
  }
};

void describe_change(Library& library, const StoredEntry& entry, const Standing& was,
                     const Standing& now, Merged& merged) {
  const Kind& kind = library.kind(entry.kind);
  const std::string before = kind.show(was.event).text;
  const std::string after = kind.show(now.event).text;
  if (kind.apply != nullptr && before != after) {
    merged.notes.push_back(fmt::format("{} changed the answer of {} from {:?} to {:?}",
                                       named(now.event.act.by), name_of(library, entry),
                                       excerpt(before), excerpt(after)));
  }
  if (now.rivals > was.rivals) {
    merged.notes.push_back(fmt::format("changes to {} conflict, and wait for `kvgraft review`",
                                       name_of(library, entry)));
  }
}

}  // namespace

Json record_of(Library& library, const StoredEntry& entry) {
  const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
  Json record = {{"format", kRecordFormat}, {"kind", to_string(entry.kind)},
                 {"key", entry.key},        {"id", entry.id},
                 {"title", entry.title},    {"updated_ms", entry.updated_ms},
                 {"content", nullptr},      {"events", Json::array()}};
  if (!entry.withdrawn) record["content"] = library.kind(entry.kind).content(library, entry);
  for (const Event& event : library.history().of(entry.key))
    record["events"].push_back(json_of(event));
  return record;
}

void refuse_malformed(const Json::exception& error) {
  fail(ErrorKind::Corrupt, "a record is malformed: {}", excerpt(error.what(), 160));
}

bool is_too_new(const Json& record) {
  const Json format = record.is_object() ? record.value("format", Json()) : Json();
  return format.is_number() && format > kRecordFormat;
}

std::string content_hash(const Json& record) {
  std::string text;
  for (const char* part : {"content", "events"}) {
    if (record.contains(part)) text += dump_json(record[part]);
  }
  return to_hex(sha256(bytes_of(text)));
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
    for (const StoredEntry& entry : library.all()) {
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

std::vector<Event> events_without_history(const Kind& kind, const StoredEntry& entry,
                                          const Json& content) {
  std::vector<Event> events = kind.events_in(content);
  for (Event& event : events) {
    event.key = entry.key;
    event.since_ms = entry.updated_ms;
    if (event.at_ms <= 0 || event.at_ms > entry.updated_ms) event.at_ms = entry.updated_ms;
    event.id = id_of(event);
  }
  return events;
}

Incoming read_record(Library& library, const Json& record) try {
  const Json& format = record.at("format");
  if (format != 1 && format != kRecordFormat) {
    fail(ErrorKind::Corrupt, "a record has format {}, and this release reads up to {}",
         excerpt(format.dump()), kRecordFormat);
  }
  const Kind& kind = library.kind(record.at("kind").get<std::string>());
  StoredEntry head;
  head.id = excerpt(record.at("id").get<std::string>(), kMaxIdBytes);
  head.kind = kind.type;
  head.title = record.at("title");
  head.updated_ms = record.at("updated_ms");
  head.key = record.at("key");
  require_version(head.key, head.updated_ms);
  if (const auto ours = library.find_key(head.key); ours && ours->kind != head.kind)
    fail(ErrorKind::Corrupt, "a record has another's key");

  const Json& content = record.at("content");
  std::vector<Event> events;
  if (format == 1) {
    events = events_without_history(kind, head, content);
  } else {
    for (const Json& event : record.at("events").get_ref<const Json::array_t&>())
      kind.show(events.emplace_back(event_from_json(event, head.key)));
  }
  const auto is_content = [](const Event& event) { return event.subject.empty(); };
  if (std::ranges::none_of(events, is_content)) fail(ErrorKind::Corrupt, "a record has no history");
  const int64_t removed_ms = library.removed_ms(head.key);
  std::erase_if(events, [&](const Event& event) { return event.since_ms <= removed_ms; });
  if (std::ranges::none_of(events, is_content)) events.clear();
  return {StoredEntry(std::move(head)), content, std::move(events)};
} catch (const Json::exception& error) {
  refuse_malformed(error);
}

void merge_removal(Library& library, const Tombstone& tombstone, Merged& merged) {
  require_version(tombstone.key, tombstone.removed_ms);
  const std::optional<StoredEntry> entry = library.find_key(tombstone.key);
  const bool stays = library.history().outlives(tombstone);
  if (entry && (!stays || library.history().is_touched_by(tombstone))) {
    merged.notes.push_back(
        fmt::format("{} removed {}, so {}", named(tombstone.by), name_of(library, *entry),
                    stays ? "only its later changes stay" : "it is erased with all changes to it"));
    if (!stays) library.make_stale(library.owners(*entry));
    ++merged.removed;
  }
  library.bury(tombstone);
}

void merge_record(Library& library, const Incoming& record, Merged& merged) try {
  if (record.events.empty()) return;
  const StoredEntry& head = record.head;
  const std::optional<StoredEntry> ours = library.find_key(head.key);
  const bool is_damaged = ours && hash_of(library, *ours).empty();
  const Standing was = ours && !is_damaged ? Standing::of(library, *ours) : Standing();
  const StoredEntry entry = library.put(head.kind, head.key, head.id, head.title);
  if (!library.merge(entry, record.events, is_damaged)) return;

  const Kind& kind = library.kind(head.kind);
  const Standing now = Standing::of(library, entry);
  if (now.event.id.empty()) fail(ErrorKind::Corrupt, "a record's changes replace one another");
  const bool is_theirs = std::ranges::count(record.events, now.event.id, &Event::id) > 0;
  if (kind.put_content != nullptr && is_theirs && now.event.id != was.event.id)
    library.make_stale(kind.put_content(library, entry, record.content));
  if (!was.event.id.empty()) describe_change(library, entry, was, now, merged);
  ++merged.added;
} catch (const Json::exception& error) {
  refuse_malformed(error);
}

std::string name_of(const Library& library, const Entry& entry) {
  return excerpt(library.kind(entry.kind).named_by_title ? entry.title : entry.id, 400);
}

}  // namespace kvgraft::knowledge
