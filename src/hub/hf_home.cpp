#include "hub/hf_home.h"

#include <fstream>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "kvgraft/options.h"

namespace kvgraft::hub {
namespace {

std::filesystem::path hf_path(const char* variable, const char* under_home) {
  const std::filesystem::path home =
      environment("HF_HOME").value_or(default_cache_dir().parent_path() / "huggingface");
  return environment(variable).value_or(home / under_home);
}

bool is_switched_on(const char* variable) {
  const std::string value = fold_case(environment(variable).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// Empty if the file cannot be read: it is another program's, and a pull can do without it.
std::string read_line(const std::filesystem::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return std::string(trim(line));
}

}  // namespace

std::string stored_token() {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  return read_line(hf_path("HF_TOKEN_PATH", "token"));
}

bool is_offline() { return is_switched_on("HF_HUB_OFFLINE"); }

std::filesystem::path hf_cache_of(std::string_view repository) {
  std::string folder = "models--" + std::string(repository);
  return hf_path("HF_HUB_CACHE", "hub") / folder.replace(folder.find('/'), 1, "--");
}

std::optional<std::filesystem::path> hf_snapshot_of(std::string_view repository) {
  const std::filesystem::path cache = hf_cache_of(repository);
  const std::string commit = read_line(cache / "refs/main");
  if (!is_plain_name(commit)) return std::nullopt;
  return cache / "snapshots" / commit;
}

}  // namespace kvgraft::hub
