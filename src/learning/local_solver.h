#pragma once

#include <memory>
#include <string>

#include "learning/solver.h"

namespace kvgraft::knowledge {

/// The model of this name, or with none the session's own.
std::unique_ptr<Solver> local_solver(Session& session, const std::string& model = "",
                                     Watch watch = {});

}  // namespace kvgraft::knowledge
