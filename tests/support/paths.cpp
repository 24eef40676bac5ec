#include "support/paths.h"

#include <fmt/format.h>

namespace kvgraft::test {

std::filesystem::path tiny_model(std::string_view architecture, std::string_view type) {
  return fmt::format("{}/{}-{}.gguf", KVGRAFT_TINY_MODELS, architecture, type);
}

std::filesystem::path fixture(std::string_view name) {
  return std::filesystem::path(KVGRAFT_FIXTURES) / name;
}

}  // namespace kvgraft::test
