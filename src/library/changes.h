#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "library/session.h"

/// The history as users see it; see `Knowledge::history` and `Knowledge::undo`.
namespace kvgraft::knowledge {

std::vector<Change> list_changes(Library& library, const HistoryOptions& options);

Change undo(Session& session, std::string_view id);

}  // namespace kvgraft::knowledge
