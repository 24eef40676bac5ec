#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "kvgraft/knowledge.h"
#include "library/entry.h"

namespace kvgraft::knowledge {

/// Who makes a change, and what to call it.
struct Act {
  std::string by;      ///< Empty for what an earlier release stored.
  std::string action;  ///< One word.
  std::string cause;   ///< The id of an event that this one goes with, and is undone with.
};

/// One change: it gives a subject of an entry a value, in place of other events on that subject.
/// Events never change, so two stores merge by taking each other's.
struct Event {
  std::string subject;  ///< Empty for the entry's own content; see its Kind for others.
  Json value;           ///< Null takes the subject's value away.
  Attester rank = Attester::Person;
  Act act = Act();
  /// When the content that it rests on was first given. A removal after that erases the event, so
  /// neither feedback nor an undo brings a removed entry back.
  int64_t since_ms = 0;
  std::vector<std::string> replaces;
  /// A question's words that go with it. They are a prompt, and stay on this machine.
  std::string prompt;

  std::string key;  ///< Of its entry.
  int64_t at_ms = 0;
  std::string id;        ///< See `id_of`.
  bool is_head = false;  ///< Whether no other event here replaces it.
};

inline constexpr size_t kEventDigits = 16;

/// The event as it is stored and sent, and a hash of that and its key.
Json json_of(const Event& event);
std::string id_of(const Event& event);
/// The inverse. Throws Corrupt or Json::exception.
Event event_from_json(const Json& json, std::string_view key);

/// Of two events that did not know of each other, the one of higher rank holds, and then the later.
bool outranks(const Event& one, const Event& other);

/// A library's events. Those of a subject that no other replaces are its *heads*. One head
/// *stands*, and those that disagree with it are its *rivals*, which wait for a person.
class History {
 public:
  using Disagree = bool (*)(const Event& standing, const Event& other);

  static std::string schema();
  explicit History(sqlite::Database& database) : database_(database) {}

  // Reading a damaged event throws Corrupt.
  std::optional<Event> find(std::string_view id);
  /// In the same order on every machine, oldest first.
  std::vector<Event> of(std::string_view key);
  /// Of one entry, or with no `key` of all.
  std::vector<Event> newest(std::string_view key, size_t offset, size_t limit);
  /// The one that stands comes first.
  std::vector<Event> heads(std::string_view key, std::string_view subject);
  std::optional<Event> standing(std::string_view key, std::string_view subject = "");
  /// Those that it replaced and that have not been erased, the best first.
  std::vector<Event> before(const Event& event);
  std::vector<Event> caused_by(const Event& event);
  std::vector<Event> rivals_of(std::string_view key);
  std::vector<Event> rivals(size_t limit);
  std::set<std::string> subjects_of(std::string_view key);

  bool has(const Event& event);
  int64_t last_ms(std::string_view key);
  /// Grows with every event that is added.
  int64_t mark();
  /// Whether the removal would erase any event.
  bool is_touched_by(const Tombstone& tombstone);
  /// Whether the entry has content that was first given after the removal.
  bool outlives(const Tombstone& tombstone);
  std::vector<std::string> damaged_keys();

  // Library calls these, and applies what then stands.
  /// False if it is here already, and sound.
  bool add(const Event& event);
  void elect(std::string_view key, std::string_view subject, std::span<const std::string> replaced,
             Disagree disagree);
  /// The same, going by all of the subject's events.
  void recount(std::string_view key, std::string_view subject, Disagree disagree);
  /// Erases those with a `since_ms` up to `until_ms`, and returns their subjects.
  std::set<std::string> erase(std::string_view key, int64_t until_ms);
  void forget_prompts();

 private:
  template <class... Args>
  std::vector<Event> select(std::string_view condition, const Args&... args);

  sqlite::Database& database_;
};

}  // namespace kvgraft::knowledge
