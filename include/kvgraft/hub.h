#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/options.h"

#pragma GCC visibility push(default)
namespace kvgraft {

struct PullOptions {
  std::filesystem::path cache = default_cache_dir();
  /// The weights' type, as "q4_k_m". Empty: the name's own `:TYPE`, or else q8_0.
  std::string quant;
  bool verify = false;     ///< Hash a cached model, and pull it again if it is damaged.
  std::stop_token cancel;  ///< Ends a download early; the next pull resumes it.
};

/// The GGUF file that `name` stands for, downloaded and converted first if need be.
///
/// `name` is a GGUF file, a folder with a safetensors checkpoint, or a Hugging Face repository as
/// `owner/name` or `owner/name:TYPE`. A model that is in the cache needs no network, and a name
/// that looks like a path is never looked up online. Any number of threads and processes may pull
/// at once. Throws NotFound or InvalidInput for a bad name or model, and Io if a transfer fails.
std::filesystem::path pull_model(std::string_view name, const PullOptions& options = {});

struct PulledModel {
  std::string name;  ///< As `pull_model` takes it.
  std::filesystem::path path;
  uint64_t bytes = 0;  ///< Of all its parts.
};

/// The models that are whole in the cache, embedders and rerankers among them.
std::vector<PulledModel> pulled_models(const std::filesystem::path& cache = default_cache_dir());

/// Deletes the one model that `name` stands for from the cache, and nothing outside it. A process
/// that has it loaded goes on. Throws NotFound if there is none.
PulledModel remove_model(std::string_view name, const PullOptions& options = {});

}  // namespace kvgraft
#pragma GCC visibility pop
