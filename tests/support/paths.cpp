#include "support/paths.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.h"

namespace kvgraft::test {

std::filesystem::path tiny_model(std::string_view architecture, std::string_view type) {
  return fmt::format("{}/{}-{}.gguf", KVGRAFT_TINY_MODELS, architecture, type);
}

std::filesystem::path fixture(std::string_view name) {
  return std::filesystem::path(KVGRAFT_FIXTURES) / name;
}

bool any_file_holds(const std::filesystem::path& folder, std::string_view bytes) {
  const std::filesystem::recursive_directory_iterator files(folder);
  return std::ranges::any_of(files, [&](const std::filesystem::directory_entry& file) {
    return file.is_regular_file() && read_file(file, 64 << 20).find(bytes) != std::string::npos;
  });
}

}  // namespace kvgraft::test
