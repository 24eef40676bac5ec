#pragma once

#include <optional>
#include <string>

#include "kvgraft/knowledge.h"

namespace kvgraft::cli {

/// A source's name and location, or "-" for none.
std::string citation(const std::optional<Source>& source);

/// One line that says where an answer came from, who checked it, and what it cost.
std::string provenance(const Answer& answer, Via via);

}  // namespace kvgraft::cli
