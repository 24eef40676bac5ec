#pragma once

#include <array>
#include <filesystem>
#include <string_view>

namespace kvgraft::test {

inline constexpr std::array<std::string_view, 7> kArchitectures = {
    "llama", "qwen3", "qwen3moe", "gemma3", "gemma4", "lfm2", "qwen35"};

/// A random GGUF model that the build wrote with tools/tiny_models.py.
std::filesystem::path tiny_model(std::string_view architecture = "llama",
                                 std::string_view type = "q8_0");

/// A file under tests/fixtures.
std::filesystem::path fixture(std::string_view name);

/// A fresh folder that is removed with this object.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace kvgraft::test
