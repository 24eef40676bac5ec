#pragma once

#include <filesystem>
#include <stop_token>
#include <vector>

namespace kvgraft::knowledge::documents {

/// The files of patterns that git reads beside each .gitignore under `top`: the user's own, and
/// then the repository's, if `top` is the top of one. They need not exist. Throws InvalidInput if
/// git cannot read its settings.
std::vector<std::filesystem::path> git_exclude_files(const std::filesystem::path& top,
                                                     const std::stop_token& cancel);

}  // namespace kvgraft::knowledge::documents
