#pragma once

#include <string_view>
#include <vector>

#include "library/session.h"

namespace kvgraft::knowledge {

/// See `Knowledge::search`.
std::vector<SearchResult> search(Session& session, std::string_view query,
                                 const SearchOptions& options);

}  // namespace kvgraft::knowledge
