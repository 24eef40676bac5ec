#pragma once

#include "kvgraft/knowledge.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// Deposits the first program that passes the task's checks. The cheapest source is tried first:
/// known already; the ready candidate; a near deposit, rebound or adapted; one greedy program;
/// seeded samples with the failure fed back; the teacher.
Learned learn(Session& session, const Task& task, const LearnOptions& options);

}  // namespace kvgraft::knowledge
