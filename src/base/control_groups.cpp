#include "base/control_groups.h"

#include <fstream>
#include <string>

namespace kvgraft {

std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  std::ifstream lines(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;  // None in version 2.
  std::string name;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, name)) {
    const std::string wanted = "," + std::string(controller) + ",";
    if (!controllers.empty() && ("," + controllers + ",").find(wanted) == std::string::npos)
      continue;
    for (auto group = std::filesystem::path(name).relative_path();; group = group.parent_path()) {
      folders.push_back(root / "sys/fs/cgroup" / controllers / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace kvgraft
