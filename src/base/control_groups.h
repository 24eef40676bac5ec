#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace kvgraft {

/// The folders whose limits on `controller` bind this process: those of its control groups, in
/// either version, and of all above them. `root` stands for "/".
std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace kvgraft
