#include "support/paths.h"

#include <cstdlib>
#include <string>

#include "base/error.h"

namespace kvgraft::test {

std::filesystem::path tiny_model(std::string_view architecture, std::string_view type) {
  return fmt::format("{}/{}-{}.gguf", KVGRAFT_TINY_MODELS, architecture, type);
}

std::filesystem::path fixture(std::string_view name) {
  return std::filesystem::path(KVGRAFT_FIXTURES) / name;
}

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "kvgraft-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail(ErrorKind::Io, "cannot create {}", name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace kvgraft::test
