#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/hash.h"
#include "engine/file_stamp.h"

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

  /// A hash of every byte of its files. It is remembered on disk for as long as the system vouches
  /// that nothing has written to them: names, sizes and dates of modification prove nothing.
  Digest hash_files(int threads) const;

  /// Whether its files are still as they were when it was loaded.
  bool is_unchanged() const;

  llama_model* handle() const { return model_.get(); }

 private:
  std::string metadata(const char* key) const;
  std::vector<std::filesystem::path> files() const;

  std::filesystem::path path_;
  std::vector<FileStamp> stamps_;  ///< Of `files()`.
  std::unique_ptr<llama_model, void (*)(llama_model*)> model_;
  mutable std::once_flag hashed_;
  mutable Digest hash_{};
};

}  // namespace kvgraft::engine
