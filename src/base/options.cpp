#include "kvgraft/options.h"

#include "base/environment.h"

namespace kvgraft {
namespace {

std::filesystem::path xdg_dir(const char* variable, const char* under_home) {
  const std::filesystem::path home = environment("HOME").value_or(".");
  return std::filesystem::path(environment(variable).value_or(home / under_home)) / "kvgraft";
}

}  // namespace

std::string_view version() { return KVGRAFT_VERSION; }

std::filesystem::path default_store_dir() { return xdg_dir("XDG_DATA_HOME", ".local/share"); }

std::filesystem::path default_cache_dir() { return xdg_dir("XDG_CACHE_HOME", ".cache"); }

}  // namespace kvgraft
