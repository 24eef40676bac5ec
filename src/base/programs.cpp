#include "base/programs.h"

#include <dlfcn.h>
#include <seccomp.h>
#include <unistd.h>

#include <sstream>
#include <vector>

#include "base/environment.h"

namespace kvgraft {

namespace fs = std::filesystem;

// libseccomp is one of them.
fs::path folder_of_dependencies() {
  Dl_info info{};
  const bool is_known = dladdr(reinterpret_cast<const void*>(&seccomp_init), &info) != 0;
  return is_known && info.dli_fname != nullptr ? fs::path(info.dli_fname).parent_path() : "/lib";
}

std::optional<fs::path> as_program(const fs::path& path) {
  std::error_code missing;
  fs::path program = fs::canonical(path, missing);
  if (missing || access(program.c_str(), X_OK) != 0) return std::nullopt;
  return program;
}

std::optional<fs::path> find_program(std::string_view name) {
  std::vector<fs::path> folders = {folder_of_dependencies() / "../bin"};
  std::istringstream path(environment("PATH").value_or("/usr/bin"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  for (const fs::path& folder : folders) {
    if (auto program = as_program(folder / name)) return program;
  }
  return std::nullopt;
}

}  // namespace kvgraft
