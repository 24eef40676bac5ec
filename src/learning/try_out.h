#pragma once

#include <string_view>
#include <vector>

#include "kvgraft/solving.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// See `Knowledge::try_out`.
std::vector<Try> try_out(Session& session, std::string_view question, const TryOptions& options);

}  // namespace kvgraft::knowledge
