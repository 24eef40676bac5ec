#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "command/command.h"

/// The flags that several commands take.
namespace kvgraft::cli {

void add_global_flags(CLI::App& app, Globals& globals);

/// Returns --teacher. `purpose` ends its description.
CLI::Option* add_teacher_flags(CLI::App& app, std::string& teacher, std::string& model,
                               const std::string& purpose);

CLI::Option* add_reasoning_flag(CLI::App& app, std::string& reasoning);

/// `parallel` stays 0 unless it is given.
void add_parallel_flag(CLI::App& app, int& parallel);
/// `model` with room for so many tries, each this long, as far as the flags leave that open.
ModelOptions with_room_for(ModelOptions model, int parallel, int tries, size_t tokens);

}  // namespace kvgraft::cli
