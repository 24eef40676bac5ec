#include "library/removal.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/log.h"
#include "base/size.h"
#include "library/table_folder.h"
#include "runtime/resources.h"

namespace kvgraft::knowledge {
namespace {

/// A reply that shares a shorter text with an entry may well do so by chance.
constexpr size_t kTellingBytes = 8;

/// What is known of some entries, and may be left of them in other places.
class Traces {
 public:
  Traces(Library& library, std::span<const StoredEntry> entries) : ledger_(library.ledger_file()) {
    for (const StoredEntry& entry : entries) {
      ids_.insert(entry.id);
      keys_.push_back(entry.key);
      std::ranges::move(library.owners(entry), std::back_inserter(owners_));
      for (const std::string& text : library.kind(entry.kind).texts(library, entry)) add(text);
    }
  }

  void erase(const EraseState& erase_state) {
    for (const std::string& id : ids_) {
      for (const std::string& answer : ledger_.answers_from(id)) {
        add(answer);
        quotes_.has_answered = true;
      }
    }
    Chats chats(ledger_);
    std::vector<int64_t> turns;
    std::vector<std::string> notes;
    for (const SavedChat& chat : chats.all()) {
      const std::vector<Turn> quoting = quoting_turns(chat);
      for (const Turn& turn : quoting) {
        turns.push_back(turn.number);
        quotes_.phrases.add(turn.reply);
        quotes_.has_answered = true;
      }
      if (!quoting.empty())
        notes.push_back(count_of(quoting.size(), "turn", "turns") + " of " + chat.label());
    }

    erase_state(owners_, quotes_);
    chats.erase(turns);
    ledger_.forget_answers();
    ledger_.forget_entries(ids_, keys_);
    ledger_.scrub();
    for (const std::string& note : notes) log::warn("erased {} that quoted a removed entry", note);
  }

 private:
  void add(const std::string& text) {
    quotes_.phrases.add(text);
    if (text.size() >= kTellingBytes) telling_.add(text);
  }

  /// The turns that one of the entries answered, and those that then repeat their words.
  std::vector<Turn> quoting_turns(const SavedChat& chat) {
    std::vector<Turn> quoting;
    int64_t& first = first_quoting_.try_emplace(chat.number, INT64_MAX).first->second;
    for (const Turn& turn : chat.turns) {
      const bool may_repeat = turn.number >= first || !turn.source;
      if (ids_.contains(turn.source.value_or("")) || (may_repeat && telling_.find_in(turn.reply))) {
        quoting.push_back(turn);
        first = std::min(first, turn.number);
      }
    }
    return quoting;
  }

  LedgerFile& ledger_;
  std::set<std::string> ids_;
  std::vector<std::string> keys_;
  std::vector<std::string> owners_;
  store::Quotes quotes_;
  Phrases telling_;
  std::map<int64_t, int64_t> first_quoting_;  ///< For each chat's number, that of a turn.
};

}  // namespace

void remove_with_traces(Library& library, std::span<const StoredEntry> entries,
                        const EraseState& erase_state, const std::function<void()>& remove) {
  if (entries.empty()) {
    remove();
    return;
  }
  Traces traces(library, entries);
  traces.erase(erase_state);  // First, so that a kill leaves the entries there to remove again.
  remove();
  traces.erase(erase_state);  // Until they were gone, the entries could still answer.
  drop_unread_tables(library);
}

void remove_entries(Session& session, std::span<const StoredEntry> entries) {
  const auto erase_state = [&](auto owners, const store::Quotes& quotes) {
    session.resources().blocks().remove_owners(*session.request().tenant, owners, quotes);
  };
  Library& library = session.library();
  remove_with_traces(library, entries, erase_state, [&] { library.remove(entries, session.by()); });
}

bool was_removed(Library& library, std::string_view source) {
  return !source.empty() && !library.find(source);
}

void save_turn(Library& library, SavedChat& chat) {
  Chats chats(library.ledger_file());
  chats.save_last_turn(chat);
  const Turn last = chat.turns.back();
  const size_t count = chat.turns.size();
  chats.refresh(chat);
  if (chat.turns.size() == count && !was_removed(library, last.source.value_or(""))) return;
  chats.erase({last.number});
  chats.refresh(chat);
  library.ledger_file().scrub();
  log::warn("this turn was not kept, as it may quote what was erased while it was answered");
}

}  // namespace kvgraft::knowledge
