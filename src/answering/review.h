#pragma once

#include <vector>

#include "library/session.h"

namespace kvgraft::knowledge {

/// See `Knowledge::review`.
std::vector<ReviewItem> review(Session& session, const ReviewOptions& options);

}  // namespace kvgraft::knowledge
