#pragma once

#include <cstdint>

#include "solutions/solution.h"

/// People confirm and reject wordings of one deposit on many machines. Each question keeps the time
/// of the last word on it, so two versions can be joined question by question.
namespace kvgraft::knowledge::solutions {

/// Dates at `time_ms` whatever `now` says of a question that `before` did not.
void date_feedback(Solution& now, const Solution& before, int64_t time_ms);

/// See Kind::combine.
Json combine(const Json& later, const Json& earlier);

}  // namespace kvgraft::knowledge::solutions
