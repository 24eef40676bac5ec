#pragma once

#include <vector>

#include "cli/command.h"

namespace kvgraft::cli {

/// Every command, in the order of `kvgraft --help`.
inline std::vector<Command> all_commands() { return {}; }

}  // namespace kvgraft::cli
