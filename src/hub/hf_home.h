#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

/// The settings and files of Hugging Face's own tools, found by the rules of `huggingface_hub`.
namespace kvgraft::hub {

/// What `hf auth login` stored; empty if there is none, or if it is not to be used unasked.
std::string stored_token();

bool is_offline();

/// The folder in their cache for the repository `owner/name`. It holds each large file as
/// `blobs/SHA256`.
std::filesystem::path hf_cache_of(std::string_view repository);

/// The folder in there that holds the main branch, as far as it was downloaded.
std::optional<std::filesystem::path> hf_snapshot_of(std::string_view repository);

}  // namespace kvgraft::hub
