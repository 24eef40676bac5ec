#pragma once

#include <string>
#include <string_view>

#include "answering/plan.h"
#include "review/told.h"

namespace kvgraft::knowledge {

struct Executed {
  Answer answer;
  Told told;
  bool is_a_miss = false;  ///< Nothing in the library answered.
  uint64_t worth = 0;      ///< The tokens that its deposit spared, if no model wrote it.
};

/// Answers a question as planned, and records nothing. A deposit that turns out to be in doubt
/// gives way to the plan without it, for which `judge` may be null.
Executed execute(Session& session, Plan plan, std::string_view question, const AskOptions& options,
                 ModelJudge* judge = nullptr);

}  // namespace kvgraft::knowledge
