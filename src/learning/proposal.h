#pragma once

#include <optional>

#include "learning/solver.h"
#include "review/told.h"

namespace kvgraft::knowledge {

/// What a solver would deposit for a question that has no check: a query if the nearest deposit is
/// one, a program if the question has numbers, and else a text. Code comes with the result that it
/// gave. Nothing if the solver wrote nothing whole.
std::optional<Told> proposal_for(Session& session, Solver& solver, const Told& miss,
                                 bool run_programs);

}  // namespace kvgraft::knowledge
