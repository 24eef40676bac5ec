#include "engine/model_settings.h"

#include <llama.h>

#include "engine/gguf_file.h"

// Each looks at the architecture first, because parsing a vocabulary again delays the start.
namespace kvgraft::engine {

// The rules are those of llama.cpp's loaders.
std::optional<AttentionTemperature> attention_temperature(const Model& model) {
  const std::string architecture = model.architecture();
  if (architecture == "llama4") {
    if (llama_model_n_swa(model.handle()) == 0) return std::nullopt;
    return AttentionTemperature{.scale = 0.1F, .length = 8192, .offset = 1};
  }
  const std::string scale = architecture + ".attention.temperature_scale";
  if (llama_model_meta_val_str(model.handle(), scale.c_str(), nullptr, 0) < 0) return std::nullopt;

  const GgufFile file(model.path());
  const auto integer = [&](const char* key, size_t fallback) {
    return file.integer((architecture + key).c_str(), static_cast<uint32_t>(fallback));
  };
  const AttentionTemperature temperature{
      .scale = file.real(scale.c_str()),
      .length = architecture == "mistral3"
                    ? integer(".rope.scaling.original_context_length", model.trained_context())
                    : integer(".attention.temperature_length", 0)};
  if (temperature.scale == 0 || temperature.length == 0) return std::nullopt;
  return temperature;
}

std::vector<Token> suppressed_tokens(const Model& model) {
  if (!model.architecture().starts_with("gemma4")) return {};
  const GgufFile file(model.path());
  const std::span<const int32_t> listed = file.numbers<int32_t>("tokenizer.ggml.suppress_tokens");
  const auto size = static_cast<Token>(model.vocabulary_size());
  std::vector<Token> tokens(listed.begin(), listed.end());
  std::erase_if(tokens, [size](Token token) { return token < 0 || token >= size; });
  return tokens;
}

}  // namespace kvgraft::engine
