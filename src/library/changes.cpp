#include "library/changes.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "library/removal.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMostChanges = 100'000;

/// A removal leaves no text, so it goes by its entry's key.
template <class... Args>
std::vector<Change> removals(Library& library, std::string_view condition, const Args&... args) {
  std::vector<Change> found;
  for (auto rows = library.database().query(
           fmt::format("SELECT key, author, removed_ms FROM tombstones {}", condition), args...);
       rows.step();) {
    found.push_back({rows.text(0).substr(0, kEventDigits), default_id(rows.text(0)), "removed",
                     rows.text(1), rows.integer(2)});
  }
  return found;
}

class Reading {
 public:
  explicit Reading(Library& library) : library_(library), history_(library.history()) {}

  Change change_of(const Event& event) {
    const StoredEntry& entry = entry_of(event);
    const Kind& kind = library_.kind(entry.kind);
    const std::vector<Event> earlier = history_.before(event);
    Shown was = earlier.empty() ? Shown() : kind.show(earlier.front());
    Shown now = kind.show(event);
    const std::string& words = now.question.empty() ? was.question : now.question;
    const bool is_about_it = words.empty() && event.subject.empty();
    return {.id = event.id,
            .entry = entry.id,
            .action = event.act.action,
            .by = event.act.by,
            .at_ms = event.at_ms,
            .question = is_about_it ? entry.title : words,
            .before = std::move(was.text),
            .after = std::move(now.text),
            .code_before = std::move(was.code),
            .code_after = std::move(now.code),
            .can_undo = objection_to_undo(event).empty()};
  }

  std::string objection_to_undo(const Event& event) {
    const StoredEntry& entry = entry_of(event);
    if (!event.is_head && standing(event).value != event.value)
      return fmt::format("change {} has replaced it since; undo that one first",
                         standing(event).id);
    if (library_.kind(entry.kind).apply == nullptr && !event.replaces.empty())
      return "the earlier text of a document is not kept; add that file again";
    return "";
  }

  const StoredEntry& entry_of(const Event& event) {
    const auto [known, is_new] = entries_.try_emplace(event.key);
    if (is_new) known->second = library_.find_key(event.key).value();
    return known->second;
  }

 private:
  const Event& standing(const Event& event) {
    const auto [known, is_new] = standing_.try_emplace(event.key + event.subject);
    if (is_new) known->second = history_.standing(event.key, event.subject).value_or(Event());
    return known->second;
  }

  Library& library_;
  History history_;
  std::map<std::string, StoredEntry> entries_;
  std::map<std::string, Event> standing_;
};

/// In a conflict, that leaves the subject to the other side. Otherwise all that the event replaced
/// comes back, with any conflict among that. Returns the event that then stands.
Event take_back(Library& library, const StoredEntry& entry, const Event& event, const Act& act) {
  History history = library.history();
  std::vector<Event> others = history.heads(event.key, event.subject);
  std::vector<std::string> replaces;
  std::erase_if(others, [&](const Event& head) {
    if (head.value != event.value) return false;
    replaces.push_back(head.id);
    return true;
  });
  std::vector<Event> restored = history.before(event);
  if (restored.empty()) restored = {Event{.subject = event.subject, .since_ms = event.since_ms}};
  if (!others.empty()) {
    restored = {std::ranges::min(others, outranks)};
    replaces.push_back(restored.front().id);
  }
  for (Event& back : restored | std::views::reverse) {
    back.act = act;
    back.replaces = replaces;
    back = library.record(entry, back);
  }
  return restored.front();
}

}  // namespace

std::vector<Change> list_changes(Library& library, const HistoryOptions& options) {
  if (options.limit < 1 || options.limit > kMostChanges || options.offset > INT32_MAX)
    fail(ErrorKind::InvalidInput, "a history lists from 1 to {} changes at once", kMostChanges);
  const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
  const size_t end = options.offset + options.limit;
  const std::optional<StoredEntry> entry = library.find(options.id);
  std::vector<Change> changes =
      options.id.empty() ? removals(library, "ORDER BY removed_ms DESC LIMIT ?", end)
      : entry            ? removals(library, "WHERE key = ?", entry->key)
                         : removals(library, "WHERE id_hash = ?1 OR substr(key, 1, 12) = ?2",
                                    hash_of_id(options.id), options.id);
  if (!options.id.empty() && !entry && changes.empty())
    fail(ErrorKind::NotFound, "there is no entry '{}' (see kvgraft ls)", excerpt(options.id));
  for (Change& removal : changes) {
    if (!options.id.empty()) removal.entry = entry ? entry->id : options.id;
  }
  // Events that lie before the page, wherever the removals fall, need not be read.
  const size_t skipped = options.offset - std::min(options.offset, changes.size());
  Reading reading(library);
  if (options.id.empty() || entry) {
    for (const Event& event :
         library.history().newest(entry ? entry->key : "", skipped, end - skipped))
      changes.push_back(reading.change_of(event));
  }
  std::ranges::stable_sort(changes, std::greater(), &Change::at_ms);
  changes.resize(std::min(changes.size(), end - skipped));
  changes.erase(changes.begin(), changes.begin() + static_cast<ptrdiff_t>(std::min(
                                                       changes.size(), options.offset - skipped)));
  return changes;
}

Change undo(Session& session, std::string_view id) {
  Library& library = session.library();
  const std::string by = session.by();
  std::optional<sqlite::Transaction> transaction(library.database());
  const std::optional<Event> event = library.history().find(id);
  if (!event && !removals(library, "WHERE substr(key, 1, ?) = ?", kEventDigits, id).empty()) {
    fail(ErrorKind::InvalidInput,
         "a removal erases, and cannot be undone; import a backup with --trust --revive");
  }
  if (!event)
    fail(ErrorKind::NotFound, "there is no change '{}' (see kvgraft history)", excerpt(id));
  Reading reading(library);
  if (const std::string objection = reading.objection_to_undo(*event); !objection.empty())
    fail(ErrorKind::InvalidInput, "change {} cannot be undone: {}", id, objection);
  const StoredEntry entry = reading.entry_of(*event);
  if (library.kind(entry.kind).apply == nullptr) {
    transaction.reset();
    remove_entries(session, {&entry, 1});
    return list_changes(library, {.id = entry.id, .limit = 1}).at(0);
  }
  const Event back = take_back(library, entry, *event, {by, "undone"});
  for (const Event& side : library.history().caused_by(*event)) {
    if (reading.objection_to_undo(side).empty())
      take_back(library, reading.entry_of(side), side, {by, "undone", back.id});
  }
  Change change = Reading(library).change_of(library.history().find(back.id).value());
  transaction->commit();
  session.forget_stale();
  return change;
}

}  // namespace kvgraft::knowledge
