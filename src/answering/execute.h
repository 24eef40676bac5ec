#pragma once

#include <string>
#include <string_view>

#include "answering/last_answer.h"
#include "answering/plan.h"

namespace kvgraft::knowledge {

struct Executed {
  Answer answer;
  LastAnswer last;     ///< What `confirm` would need of it.
  uint64_t worth = 0;  ///< The tokens that its deposit spared, if no model wrote it.
};

/// Answers a question as planned, and records nothing. A deposit that turns out to be in doubt
/// gives way to the plan without it.
Executed execute(Session& session, Plan plan, std::string_view question, const AskOptions& options);

}  // namespace kvgraft::knowledge
