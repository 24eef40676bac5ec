#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/size.h"
#include "kvgraft/json.h"
#include "kvgraft/options.h"

namespace kvgraft::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;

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

/// This program, for the commands that start new processes.
inline std::filesystem::path own_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

/// A program's arguments. CLI11 would read llama.cpp's -ngl as -n, so such flags are spelled out.
std::vector<std::string> arguments_of(int argc, char** argv);

/// Parses `arguments`. Returns an exit code if they asked for help, which has been given.
std::optional<int> parse(CLI::App& app, std::vector<std::string> arguments);

/// Runs a parsed command, and returns its exit code.
int perform(const Action& action, const Globals& globals);

/// The exit code of `main`, or of the error that it throws, which is printed.
int exit_code_of(const std::function<int()>& main);

/// Writes `json` to standard output as one line.
void print_json(const Json& json);

/// Throws if standard output is closed or full, so that no work goes on for nobody.
void flush_output();

}  // namespace kvgraft::cli
