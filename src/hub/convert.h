#pragma once

#include <array>
#include <filesystem>
#include <stop_token>
#include <string_view>

namespace kvgraft::hub {

/// The files beside the weights that a conversion reads, if they are there.
inline constexpr std::array<std::string_view, 6> kCheckpointFiles = {
    "config.json",           "generation_config.json", "tokenizer.json",
    "tokenizer_config.json", "chat_template.jinja",    "model.safetensors.index.json"};

/// Throws what `convert` would for all but the weights, which need not be in `folder` yet.
void check_convertible(const std::filesystem::path& folder, std::string_view quant);

/// Writes the Llama checkpoint in `folder` as the GGUF file `target`, with weights of the
/// lower-case type `quant`. The file appears whole or not at all. Throws InvalidInput for what
/// cannot be converted faithfully. The caller keeps others out of the target's folder.
void convert(const std::filesystem::path& folder, std::string_view quant,
             const std::filesystem::path& target, const std::stop_token& cancel);

}  // namespace kvgraft::hub
