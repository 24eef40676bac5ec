#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "base/temp_dir.h"

namespace kvgraft::test {

inline constexpr std::array<std::string_view, 12> kArchitectures = {
    "llama",  "qwen3",      "qwen3moe", "gemma3",    "gemma4",        "lfm2",
    "qwen35", "starcoder2", "gptoss",   "deepseek2", "granitehybrid", "mistral3"};

/// A random GGUF model that the build wrote with tools/tiny_models.py.
std::filesystem::path tiny_model(std::string_view architecture = "llama",
                                 std::string_view type = "q8_0");

/// A file under tests/fixtures.
std::filesystem::path fixture(std::string_view name);

/// Whether a file in `folder`, or below it, holds these bytes.
bool any_file_holds(const std::filesystem::path& folder, std::string_view bytes);

using kvgraft::TempDir;

}  // namespace kvgraft::test
