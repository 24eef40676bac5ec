#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::hub {

/// The other small files that a conversion reads if they are there, by `folder`'s config.json.
std::vector<std::string> checkpoint_files(const std::filesystem::path& folder);

/// Throws what `convert` would for all but the weights, which need not be in `folder` yet.
void check_convertible(const std::filesystem::path& folder, std::string_view quant);

/// Writes the checkpoint in `folder` as the GGUF file `target`, with weights of the
/// lower-case type `quant`. The file appears whole or not at all. Throws InvalidInput for what
/// cannot be converted faithfully. The caller keeps others out of the target's folder.
void convert(const std::filesystem::path& folder, std::string_view quant,
             const std::filesystem::path& target, const std::stop_token& cancel);

}  // namespace kvgraft::hub
