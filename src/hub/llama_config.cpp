#include "hub/llama_config.h"

#include <gguf.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/text.h"
#include "hub/hub_json.h"

namespace kvgraft::hub {
namespace {

constexpr double kMaxSize = 1 << 24;
constexpr uint32_t kMaxLayers = 512;  // llama.cpp aborts beyond it.

[[noreturn]] void refuse(std::string_view what) {
  fail(ErrorKind::InvalidInput,
       "cannot convert a model with {}: only plain Llama checkpoints convert; use a GGUF of it "
       "instead, as owner/name-GGUF:Q4_K_M",
       what);
}

/// A positive number. Without a fallback, it must be there.
double number(const HubJson& object, const char* key, double fallback = 0) {
  const HubJson& value = member(object, key);
  if (value.is_null() && fallback > 0) return fallback;
  if (!value.is_number() || value <= 0 || value > 1e30) {
    fail(ErrorKind::InvalidInput, "config.json has no valid {}", key);
  }
  return value;
}

uint32_t count(const HubJson& object, const char* key, uint32_t fallback = 0) {
  const double value = number(object, key, fallback);
  if (value > kMaxSize || value != std::floor(value)) {
    fail(ErrorKind::InvalidInput, "config.json has no valid {}", key);
  }
  return static_cast<uint32_t>(value);
}

void require_llama(const HubJson& json) {
  const std::string type = text_of(json, "model_type");
  const HubJson& classes = member(json, "architectures");
  const bool named_llama = classes == HubJson::array({"LlamaForCausalLM"});
  if (type != "llama" && type != "mistral" && !named_llama) {
    refuse(fmt::format("the architecture \"{}\"", excerpt(type)));
  }
  if (!member(json, "quantization_config").is_null()) refuse("weights that are already quantised");
  const std::string activation = text_of(json, "hidden_act");
  if (!activation.empty() && activation != "silu") refuse("the activation " + excerpt(activation));
}

/// Llama 3 keeps short wavelengths, stretches long ones by `factor`, and blends in between.
std::vector<float> llama3_divisors(const HubJson& rope, double base, uint32_t head_size) {
  const double factor = number(rope, "factor");
  const double low = number(rope, "low_freq_factor", 1);
  const double high = number(rope, "high_freq_factor", 4);
  const double original = number(rope, "original_max_position_embeddings", 8192);
  std::vector<float> divisors;
  for (uint32_t i = 0; i < head_size; i += 2) {
    const double wavelength = 2 * std::numbers::pi * std::pow(base, 1.0 * i / head_size);
    const double turns = original / wavelength;
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

void read_rope(const HubJson& json, LlamaConfig& config) {
  // Version 5 of transformers moved these settings.
  const HubJson& modern = member(json, "rope_parameters");
  const HubJson& rope = modern.is_null() ? member(json, "rope_scaling") : modern;
  config.rope_base =
      static_cast<float>(number(rope, "rope_theta", number(json, "rope_theta", 1e4)));
  if (number(rope, "partial_rotary_factor", number(json, "partial_rotary_factor", 1)) != 1) {
    refuse("partial rotary embeddings");
  }

  const std::string type = text_of(rope, rope.contains("rope_type") ? "rope_type" : "type");
  // Dynamic scaling starts beyond the model's context.
  if (type.empty() || type == "default" || type == "dynamic") return;
  if (type == "llama3") {
    config.rope_divisors = llama3_divisors(rope, config.rope_base, config.head_size);
    return;
  }
  const bool plain_yarn = type == "yarn" && number(rope, "beta_fast", 32) == 32 &&
                          number(rope, "beta_slow", 1) == 1 && member(rope, "mscale").is_null() &&
                          member(rope, "attention_factor").is_null() &&
                          member(rope, "truncate") != false;
  if (type != "linear" && !plain_yarn) refuse("this kind of RoPE scaling, " + excerpt(type));
  config.rope_scaling = plain_yarn ? "yarn" : "linear";
  config.rope_factor = static_cast<float>(number(rope, "factor"));
  config.rope_original_context = count(rope, "original_max_position_embeddings", config.context);
}

}  // namespace

LlamaConfig LlamaConfig::read(const std::filesystem::path& folder) {
  const HubJson json = read_json(folder / "config.json");
  require_llama(json);
  LlamaConfig config{
      .vocabulary = count(json, "vocab_size"),
      .context = count(json, "max_position_embeddings", 2048),
      .layers = count(json, "num_hidden_layers"),
      .width = count(json, "hidden_size"),
      .ffn_width = count(json, "intermediate_size"),
      .heads = count(json, "num_attention_heads"),
      .norm_epsilon = static_cast<float>(number(json, "rms_norm_eps", 1e-6)),
      .tied_embeddings = member(json, "tie_word_embeddings") == true,
  };
  config.kv_heads = count(json, "num_key_value_heads", config.heads);
  config.head_size = count(json, "head_dim", config.width / config.heads);
  if (config.layers > kMaxLayers || config.heads % config.kv_heads != 0 ||
      config.head_size % 2 != 0) {
    refuse("these numbers of layers and heads");
  }
  read_rope(json, config);
  // Within its window, Mistral's attention is Llama's.
  if (text_of(json, "model_type") == "mistral") {
    config.context = std::min(config.context, count(json, "sliding_window", config.context));
  }
  return config;
}

void LlamaConfig::write(gguf_context* gguf) const {
  gguf_set_val_str(gguf, "general.architecture", "llama");
  gguf_set_val_u32(gguf, "llama.vocab_size", vocabulary);
  gguf_set_val_u32(gguf, "llama.context_length", context);
  gguf_set_val_u32(gguf, "llama.block_count", layers);
  gguf_set_val_u32(gguf, "llama.embedding_length", width);
  gguf_set_val_u32(gguf, "llama.feed_forward_length", ffn_width);
  gguf_set_val_u32(gguf, "llama.attention.head_count", heads);
  gguf_set_val_u32(gguf, "llama.attention.head_count_kv", kv_heads);
  gguf_set_val_u32(gguf, "llama.attention.key_length", head_size);
  gguf_set_val_u32(gguf, "llama.attention.value_length", head_size);
  gguf_set_val_f32(gguf, "llama.attention.layer_norm_rms_epsilon", norm_epsilon);
  gguf_set_val_u32(gguf, "llama.rope.dimension_count", head_size);
  gguf_set_val_f32(gguf, "llama.rope.freq_base", rope_base);
  if (rope_scaling == nullptr) return;
  gguf_set_val_str(gguf, "llama.rope.scaling.type", rope_scaling);
  gguf_set_val_f32(gguf, "llama.rope.scaling.factor", rope_factor);
  gguf_set_val_u32(gguf, "llama.rope.scaling.original_context_length", rope_original_context);
}

}  // namespace kvgraft::hub
