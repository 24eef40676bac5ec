#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft {

struct ToolResult {
  bool ok = false;
  std::string output;  ///< Or else the last line of its errors.
};

/// Has `tool`, a name or a path, read a file with these `bytes`, whose path takes the place of "{}"
/// among the arguments. It runs as a child within limits on memory, CPU time and output, so that a
/// file which crashes it or unpacks without end costs only itself. Throws Unavailable if there is
/// no such program, and InvalidInput past a limit.
ToolResult run_tool(const std::filesystem::path& tool, std::vector<std::string> arguments,
                    std::string_view bytes, const std::stop_token& cancel);

}  // namespace kvgraft
