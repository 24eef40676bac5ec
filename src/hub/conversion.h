#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "hub/hub_json.h"

namespace kvgraft::hub {

/// A tensor of the GGUF file, and the tensor of the checkpoint that it is made from.
struct TensorRule {
  std::string source;
  std::string name;
  std::vector<uint64_t> shape;  ///< Of the source, outermost first.
  /// Rows (or, in a bias, elements) in a head that RoPE rotates; 0 if it does not.
  uint64_t rotated_head = 0;
  bool optional = false;
  bool keep_f32 = false;
  uint64_t first_row = 0;  ///< With `row_limit`, the part of a matrix that is kept.
  uint64_t row_limit = UINT64_MAX;
};

/// All that a checkpoint's small files say about its GGUF file. Nothing of the machine, the time
/// or the folder's name goes in, so that everyone gets the same bytes.
struct Conversion {
  gguf_context_ptr model_keys{gguf_init_empty()};
  gguf_context_ptr tokenizer_keys{gguf_init_empty()};
  std::vector<TensorRule> tensors;
  std::vector<std::string> unused;   ///< How the names of tensors that may be left out begin.
  std::string optional_prefix;       ///< The checkpoint may have it before any name.
  std::vector<float> rope_divisors;  ///< Llama 3's scaling: one for each frequency, or none.

  /// A weight, and the bias that it may have.
  void add_linear(const std::string& source, const std::string& name, uint64_t rows,
                  uint64_t columns, uint64_t rotated_head = 0);
};

// Each throws InvalidInput for a setting that the GGUF file could not follow.

/// For Llama, Mistral and SmolLM3. It refuses any other architecture.
Conversion llama_conversion(const std::filesystem::path& folder, const HubJson& config);

/// For BERT and XLM-RoBERTa, as embedders or cross-encoders.
Conversion bert_conversion(const std::filesystem::path& folder, const HubJson& config);

[[noreturn]] void refuse_model(std::string_view with);

/// A positive number from config.json. Without a fallback, it must be there.
double setting(const HubJson& object, const char* key, double fallback = 0);
uint32_t count_setting(const HubJson& object, const char* key, uint32_t fallback = 0);

/// A model may have this many layers: llama.cpp aborts beyond it.
inline constexpr uint32_t kMaxLayers = 512;

}  // namespace kvgraft::hub
