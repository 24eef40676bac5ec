#pragma once

#include <span>
#include <string_view>

#include "fit/judges.h"
#include "kvgraft/knowledge.h"

/// The calls of `Knowledge` that plan an answer, and mostly execute it. They deposit nothing.
namespace kvgraft::knowledge {

Route route(Session& session, Judges& judges, std::string_view question, const AskOptions& options);
Answer ask(Session& session, Judges& judges, std::string_view question, const AskOptions& options);
Answer call_deposit(Session& session, std::string_view id, std::string_view arguments,
                    AskOptions options);
Evaluation evaluate(Session& session, Judges& judges, std::span<const Task> tasks,
                    AskOptions options);

}  // namespace kvgraft::knowledge
