#include "library/history.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/first.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

/// Stored as these numbers.
enum class Place { Replaced, Stands, Rival, Outranked };

std::string id_for(std::string_view key, std::string_view text) {
  return to_hex(Sha256().field(key).field(text).finish()).substr(0, kEventDigits);
}

/// All but its id.
Event event_in(const Json& json, std::string_view key) {
  Event event;
  event.subject = json.at("subject");
  event.value = json.at("value");
  event.rank = attester_called(json.at("rank").get<std::string>());
  event.act.by = json.at("by");
  event.act.action = json.at("action");
  event.act.cause = json.value("cause", "");
  event.since_ms = json.at("since_ms");
  event.at_ms = json.at("at_ms");
  json.at("replaces").get_to(event.replaces);
  event.key = key;
  return event;
}

}  // namespace

Json json_of(const Event& event) {
  Json json = {{"at_ms", event.at_ms},       {"since_ms", event.since_ms},
               {"by", event.act.by},         {"rank", to_string(event.rank)},
               {"action", event.act.action}, {"subject", event.subject},
               {"replaces", event.replaces}, {"value", event.value}};
  if (!event.act.cause.empty()) json["cause"] = event.act.cause;
  return json;
}

std::string id_of(const Event& event) { return id_for(event.key, dump_json(json_of(event))); }

Event event_from_json(const Json& json, std::string_view key) {
  Event event = event_in(json, key);
  for (const int64_t time_ms : {event.at_ms, event.since_ms}) {
    if (time_ms < 0 || time_ms > INT64_MAX / 2) fail(ErrorKind::Corrupt, "{} is no time", time_ms);
  }
  event.id = id_of(event);
  return event;
}

bool outranks(const Event& one, const Event& other) {
  // A further check neither makes an old answer the newer one, nor brings back a withdrawn one.
  const auto order = [](const Event& event) {
    return std::tuple(event.rank, event.subject.empty() ? event.since_ms : 0,
                      event.subject.empty() && event.value.is_null(), event.at_ms,
                      std::string_view(event.id));
  };
  return order(one) > order(other);
}

std::string History::schema() {
  return R"(
    CREATE TABLE events (
      number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, key TEXT NOT NULL,
      subject TEXT NOT NULL, at_ms INTEGER NOT NULL, since_ms INTEGER NOT NULL, cause TEXT,
      place INTEGER NOT NULL, prompt TEXT NOT NULL, text TEXT NOT NULL);
    CREATE INDEX events_of_entries ON events (key, at_ms, id);
    CREATE INDEX events_of_subjects ON events (key, subject, place);
    CREATE INDEX event_times ON events (at_ms, id);
    CREATE INDEX event_causes ON events (cause) WHERE cause IS NOT NULL;
    CREATE INDEX event_rivals ON events (key) WHERE place = 2;
  )";
}

template <class... Args>
std::vector<Event> History::select(std::string_view condition, const Args&... args) {
  std::vector<Event> events;
  for (auto rows = database_.query(
           fmt::format("SELECT id, key, text, place, prompt FROM events {}", condition), args...);
       rows.step();) {
    const std::string text = rows.text(2);
    if (id_for(rows.text(1), text) != rows.text(0))
      fail(ErrorKind::Corrupt, "change {} does not match its hash; run kvgraft check",
           rows.text(0));
    Event& event = events.emplace_back(event_in(Json::parse(text), rows.text(1)));
    event.id = rows.text(0);
    event.is_head = static_cast<Place>(rows.integer(3)) != Place::Replaced;
    event.prompt = rows.text(4);
  }
  return events;
}

std::optional<Event> History::find(std::string_view id) {
  return first_of(select("WHERE id = ?", id));
}

std::vector<Event> History::of(std::string_view key) {
  return select("WHERE key = ? ORDER BY at_ms, id", key);
}

std::vector<Event> History::newest(std::string_view key, size_t offset, size_t limit) {
  constexpr std::string_view kOrder = "ORDER BY at_ms DESC, id DESC LIMIT ? OFFSET ?";
  return key.empty() ? select(kOrder, limit, offset)
                     : select(fmt::format("WHERE key = ? {}", kOrder), key, limit, offset);
}

std::vector<Event> History::heads(std::string_view key, std::string_view subject) {
  return select("WHERE key = ? AND subject = ? AND place > 0 ORDER BY place, id", key, subject);
}

std::optional<Event> History::standing(std::string_view key, std::string_view subject) {
  return first_of(select("WHERE key = ? AND subject = ? AND place = 1", key, subject));
}

std::vector<Event> History::before(const Event& event) {
  std::vector<Event> earlier;
  for (const std::string& id : event.replaces) {
    if (std::optional<Event> one = find(id)) earlier.push_back(std::move(*one));
  }
  std::ranges::sort(earlier, outranks);
  return earlier;
}

std::vector<Event> History::caused_by(const Event& event) {
  return select("WHERE cause = ?", event.id);
}

std::vector<Event> History::rivals_of(std::string_view key) {
  return select("INDEXED BY event_rivals WHERE key = ? AND place = 2", key);
}

std::vector<Event> History::rivals(size_t limit) {
  return select("INDEXED BY event_rivals WHERE place = 2 LIMIT ?", limit);
}

std::set<std::string> History::subjects_of(std::string_view key) {
  std::set<std::string> subjects;
  for (auto rows = database_.query("SELECT DISTINCT subject FROM events WHERE key = ?", key);
       rows.step();) {
    subjects.insert(rows.text(0));
  }
  return subjects;
}

bool History::has(const Event& event) {
  return database_.integer("SELECT 1 FROM events WHERE id = ?", event.id) != 0;
}

int64_t History::last_ms(std::string_view key) {
  return database_.integer("SELECT max(at_ms) FROM events WHERE key = ?", key);
}

int64_t History::mark() { return database_.integer("SELECT max(number) FROM events"); }

bool History::is_touched_by(const Tombstone& tombstone) {
  return database_.integer("SELECT 1 FROM events WHERE key = ? AND since_ms <= ?", tombstone.key,
                           tombstone.removed_ms) != 0;
}

bool History::outlives(const Tombstone& tombstone) {
  return database_.integer("SELECT 1 FROM events WHERE key = ? AND subject = '' AND since_ms > ?",
                           tombstone.key, tombstone.removed_ms) != 0;
}

std::vector<std::string> History::damaged_keys() {
  std::set<std::string> keys;
  for (auto rows = database_.query("SELECT id, key, text FROM events"); rows.step();) {
    if (id_for(rows.text(1), rows.text(2)) != rows.text(0)) keys.insert(rows.text(1));
  }
  return {keys.begin(), keys.end()};
}

bool History::add(const Event& event) {
  return database_.run(
             "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, nullif(?, ''), 3, ?, ?) "
             "ON CONFLICT (id) DO UPDATE SET text = excluded.text "
             "WHERE text != excluded.text AND key = excluded.key",
             event.id, event.key, event.subject, event.at_ms, event.since_ms, event.act.cause,
             event.prompt, dump_json(json_of(event))) > 0;
}

void History::elect(std::string_view key, std::string_view subject,
                    std::span<const std::string> replaced, Disagree disagree) {
  const auto put = [&](const std::string& id, Place place) {
    database_.run("UPDATE events SET place = ? WHERE id = ? AND +key = ? AND +subject = ?",
                  static_cast<int>(place), id, key, subject);
  };
  for (const std::string& id : replaced) put(id, Place::Replaced);
  std::vector<Event> left = heads(key, subject);
  std::ranges::sort(left, outranks);
  for (const Event& head : left) {
    const bool is_rival = &head != &left[0] && disagree != nullptr && disagree(left[0], head);
    put(head.id, &head == &left[0] ? Place::Stands : is_rival ? Place::Rival : Place::Outranked);
  }
}

void History::recount(std::string_view key, std::string_view subject, Disagree disagree) {
  database_.run("UPDATE events SET place = 3 WHERE key = ? AND subject = ?", key, subject);
  std::vector<std::string> replaced;
  std::optional<std::string> nameless;
  for (const Event& event :
       select("WHERE key = ? AND subject = ? ORDER BY +at_ms, id", key, subject)) {
    std::ranges::copy(event.replaces, std::back_inserter(replaced));
    if (!event.act.by.empty()) continue;
    // Earlier releases kept no history. Each version that they stored replaced the one before.
    if (nameless) replaced.push_back(*nameless);
    nameless = event.id;
  }
  elect(key, subject, replaced, disagree);
}

std::set<std::string> History::erase(std::string_view key, int64_t until_ms) {
  std::set<std::string> subjects;
  for (auto rows = database_.query(
           "DELETE FROM events WHERE key = ? AND since_ms <= ? RETURNING subject", key, until_ms);
       rows.step();) {
    subjects.insert(rows.text(0));
  }
  return subjects;
}

void History::forget_prompts() {
  if (database_.integer("SELECT 1 FROM events WHERE prompt != ''") != 0)
    database_.run("UPDATE events SET prompt = '' WHERE prompt != ''");
}

}  // namespace kvgraft::knowledge
