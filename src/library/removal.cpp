#include "library/removal.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/size.h"
#include "library/chats.h"
#include "runtime/resources.h"

namespace kvgraft::knowledge {
namespace {

/// A reply that shares a shorter text with an entry may well do so by chance.
constexpr size_t kTellingBytes = 8;

/// The turns that one of the entries `ids` answered, and those that then repeat their words.
std::vector<Turn> quoting_turns(const SavedChat& chat, const std::set<std::string>& ids,
                                const Phrases& telling) {
  std::vector<Turn> quoting;
  for (const Turn& turn : chat.turns) {
    const bool may_repeat = !quoting.empty() || !turn.source;
    if (ids.contains(turn.source.value_or("")) || (may_repeat && telling.find_in(turn.reply)))
      quoting.push_back(turn);
  }
  return quoting;
}

}  // namespace

void erase_traces(Library& library, std::span<const StoredEntry> entries,
                  const EraseState& erase_state) {
  if (entries.empty()) return;
  LedgerFile& ledger = library.ledger_file();
  std::vector<std::string> owners;
  std::set<std::string> ids;
  store::Quotes quotes;
  Phrases telling;
  for (const StoredEntry& entry : entries) {
    ids.insert(entry.id);
    std::ranges::move(library.owners(entry), std::back_inserter(owners));
    std::vector<std::string> texts = ledger.answers_from(entry.id);
    quotes.has_answered |= !texts.empty();
    std::ranges::move(library.kind(entry.kind).texts(library, entry), std::back_inserter(texts));
    for (const std::string& text : texts) {
      quotes.phrases.add(text);
      if (text.size() >= kTellingBytes) telling.add(text);
    }
  }

  Chats chats(ledger);
  std::vector<int64_t> turns;
  std::vector<std::string> notes;
  for (const SavedChat& chat : chats.all()) {
    const std::vector<Turn> quoting = quoting_turns(chat, ids, telling);
    for (const Turn& turn : quoting) {
      turns.push_back(turn.number);
      quotes.phrases.add(turn.reply);
      quotes.has_answered = true;
    }
    if (!quoting.empty())
      notes.push_back(count_of(quoting.size(), "turn", "turns") + " of " + chat.label());
  }

  erase_state(owners, quotes);
  chats.erase(turns);
  ledger.forget_answers();
  ledger.scrub();
  for (const std::string& note : notes) log::warn("erased {} that quoted a removed entry", note);
}

void remove_entries(Session& session, std::span<const StoredEntry> entries) {
  erase_traces(session.library(), entries, [&](auto owners, const store::Quotes& quotes) {
    session.resources().blocks().remove_owners(*session.request().tenant, owners, quotes);
  });
  session.library().remove(entries);
}

}  // namespace kvgraft::knowledge
