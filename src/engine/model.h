#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>

#include "base/hash.h"
#include "engine/model_files.h"
#include "engine/short_vocabulary.h"

struct llama_model;
struct llama_vocab;

namespace kvgraft::engine {

/// The weights of a GGUF model. Immutable, so thread-safe.
class Model {
 public:
  /// `path` is a GGUF file, or the first part of a split one. Throws NotFound or InvalidInput if
  /// it is missing, damaged, or no model that generates text. Weights that stay on the CPU are read
  /// only as they are used; see `ModelFiles::read_ahead`.
  Model(std::filesystem::path path, int gpu_layers);

  const std::filesystem::path& path() const { return path_; }
  std::string architecture() const { return metadata("general.architecture"); }
  std::string chat_template() const;
  size_t trained_context() const;

  /// It may still be loading, and `vocabulary` then waits for it.
  bool has_vocabulary() const;
  const llama_vocab* vocabulary() const;
  size_t vocabulary_size() const;

  /// Whether part of its state is a summary of all tokens so far, which cannot be rolled back.
  bool is_recurrent() const;

  const ModelFiles& files() const { return files_; }

  /// A hash of every byte of its files, as they were loaded.
  Digest hash_files(int threads) const;

  /// Runs `work`, which reads the weights. Throws Busy if their files were overwritten before it
  /// ended, and its results are then void.
  void read_weights(const std::function<void()>& work) const;

  llama_model* handle() const { return model_.get(); }

 private:
  std::string metadata(const char* key) const;
  void load_beside(ShortVocabulary vocabulary, int gpu_layers);
  void add_parts();

  std::filesystem::path path_;
  ModelFiles files_;
  std::shared_ptr<llama_model> model_;
  /// The model that holds the vocabulary. That may be `model_`.
  std::shared_future<std::shared_ptr<llama_model>> speller_;
  mutable std::once_flag hashed_;
  mutable Digest hash_{};
};

}  // namespace kvgraft::engine
