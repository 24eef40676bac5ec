#pragma once

#include <vector>

#include "cli/command.h"

namespace kvgraft::cli {

Command pull_command();
Command run_command();

/// Every command, in the order of `kvgraft --help`.
inline std::vector<Command> all_commands() { return {pull_command(), run_command()}; }

}  // namespace kvgraft::cli
