#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace kvgraft {

/// `path` with its links resolved, if it can be run.
std::optional<std::filesystem::path> as_program(const std::filesystem::path& path);

/// The folder that holds the libraries which this one depends on.
std::filesystem::path folder_of_dependencies();

/// Looks beside this library's dependencies, and then on PATH. An installation so finds its own
/// tools with nothing activated.
std::optional<std::filesystem::path> find_program(std::string_view name);

}  // namespace kvgraft
