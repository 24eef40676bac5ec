#pragma once

#include <functional>
#include <span>
#include <string>

#include "library/library.h"
#include "library/session.h"
#include "store/quotes.h"

/// What goes with an entry, whoever removes it: `rm`, `add --prune` or a sync.
namespace kvgraft::knowledge {

using EraseState = std::function<void(std::span<const std::string> owners, const store::Quotes&)>;

/// Erases the entries' state, the state of prompts that quote them, the turns of chats that quote
/// them, and all last answers. Call it before the entries go: should the process be killed in
/// between, they are then still there to remove again.
void erase_traces(Library& library, std::span<const StoredEntry> entries,
                  const EraseState& erase_state);

/// Removes entries with their traces.
void remove_entries(Session& session, std::span<const StoredEntry> entries);

}  // namespace kvgraft::knowledge
