#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/hash.h"

struct llama_model;

namespace kvgraft::engine {

/// The weights of a GGUF model. Immutable, so thread-safe.
class Model {
 public:
  /// `path` is a GGUF file, or the first part of a split one. Throws NotFound or InvalidInput if
  /// it is missing, damaged, or no model that generates text.
  Model(std::filesystem::path path, int gpu_layers);

  const std::filesystem::path& path() const { return path_; }
  std::string architecture() const { return metadata("general.architecture"); }
  std::string chat_template() const;
  size_t trained_context() const;

  /// Whether part of its state is a summary of all tokens so far, which cannot be rolled back.
  bool is_recurrent() const;

  /// A hash of every byte of its files, read afresh: names, sizes and dates prove nothing.
  Digest hash_files(int threads) const;

  llama_model* handle() const { return model_.get(); }

 private:
  std::string metadata(const char* key) const;
  std::vector<std::filesystem::path> files() const;

  std::filesystem::path path_;
  std::unique_ptr<llama_model, void (*)(llama_model*)> model_;
};

}  // namespace kvgraft::engine
