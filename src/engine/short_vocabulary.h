#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cached_bytes.h"
#include "engine/model_files.h"

namespace kvgraft::engine {

/// Those of BPE's merges that any text can use, in their order. A vocabulary may list each way to
/// cut a token in two, but its characters always come together in the same way.
std::vector<std::string_view> usable_merges(std::span<const std::string_view> merges);

/// A model's vocabulary as a GGUF file of its own in the weight cache, with the usable merges
/// alone. llama.cpp takes longer to load a vocabulary than all the rest of a model. From this file
/// it loads sooner, and beside the rest.
struct ShortVocabulary {
  /// `key` stands for the bytes of the model's first file.
  static std::optional<ShortVocabulary> find(const Digest& key);
  static void keep(const Digest& key, const ModelFiles& model);

  CachedBytes file;
  std::string architecture;
  size_t tokens;
};

}  // namespace kvgraft::engine
