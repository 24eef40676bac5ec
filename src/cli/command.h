#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/size.h"
#include "kvgraft/json.h"
#include "kvgraft/options.h"

namespace kvgraft::cli {

/// What the flags that every command takes have set.
struct Globals {
  Options options;
  bool json = false;
  std::string encoding;  ///< Of the text files that the user names. Empty to guess it for each.
  std::stop_token interrupted;  ///< Requested by Ctrl-C or SIGTERM; a second one exits at once.
};

/// Runs a command and returns its exit code. It may throw Error instead.
using Action = std::function<int(const Globals&)>;

/// Declares a command's own flags, and returns the action that uses them.
using Setup = std::function<Action(CLI::App&)>;

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  Setup setup;
};

/// Writes `json` to standard output as one line.
void print_json(const Json& json);

/// Throws if standard output is closed or full, so that no work goes on for nobody.
void flush_output();

}  // namespace kvgraft::cli
