#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "library/chats.h"
#include "library/library.h"
#include "library/session.h"
#include "store/quotes.h"

/// What goes with an entry, whoever removes it: `rm`, `add --prune` or a sync.
namespace kvgraft::knowledge {

using EraseState = std::function<void(std::span<const std::string> owners, const store::Quotes&)>;

/// Calls `remove`, which takes the entries out of the library. Erases their state, the state of
/// prompts that quote them, the turns of chats and the answers in review that quote them, all
/// last answers, and the copies of tables that only they read.
void remove_with_traces(Library& library, std::span<const StoredEntry> entries,
                        const EraseState& erase_state, const std::function<void()>& remove);
void remove_entries(Session& session, std::span<const StoredEntry> entries);

/// Whether the entry that gave an answer, if one did, is gone. Ask this after saving the answer:
/// a removal then either finds what was saved, or is seen here.
bool was_removed(Library& library, std::string_view source);

/// Saves the chat's last turn, and erases it again if its source or an earlier turn was erased
/// while it was being answered.
void save_turn(Library& library, SavedChat& chat);

}  // namespace kvgraft::knowledge
