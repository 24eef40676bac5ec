#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

struct gguf_context;

namespace kvgraft::hub {

/// The config.json of a checkpoint with Llama's architecture.
struct LlamaConfig {
  /// Throws InvalidInput for another architecture, or a setting that llama.cpp cannot follow.
  static LlamaConfig read(const std::filesystem::path& folder);

  /// Sets the `llama.*` keys.
  void write(gguf_context* gguf) const;

  uint32_t vocabulary = 0;
  uint32_t context = 0;
  uint32_t layers = 0;
  uint32_t width = 0;
  uint32_t ffn_width = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  float norm_epsilon = 0;
  bool tied_embeddings = false;

  float rope_base = 0;
  const char* rope_scaling = nullptr;  ///< "linear", "yarn", or none.
  float rope_factor = 1;
  uint32_t rope_original_context = 0;
  std::vector<float> rope_divisors;  ///< Llama 3's scaling: one for each frequency, or none.
};

}  // namespace kvgraft::hub
