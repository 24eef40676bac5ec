#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/text.h"
#include "hub/conversion.h"
#include "hub/tokenizers.h"

namespace kvgraft::hub {
namespace {

/// Every fourth layer of SmolLM3 has no RoPE. llama.cpp knows no other pattern.
void require_smollm3_layers(const HubJson& json, uint32_t layers) {
  HubJson rotated = HubJson::array();
  for (uint32_t layer = 1; layer <= layers; ++layer) rotated.push_back(layer % 4 == 0 ? 0 : 1);
  const HubJson& listed = member(json, "no_rope_layers");
  if (listed.is_null() ? count_setting(json, "no_rope_layer_interval", 4) != 4
                       : listed != rotated) {
    refuse_model("this pattern of layers without RoPE");
  }
  if (member(json, "use_sliding_window") == true) refuse_model("a sliding window");
}

/// Llama 3 keeps short wavelengths, stretches long ones by `factor`, and blends in between.
std::vector<float> llama3_divisors(const HubJson& rope, double base, uint32_t head_size) {
  const double factor = setting(rope, "factor");
  const double low = setting(rope, "low_freq_factor", 1);
  const double high = setting(rope, "high_freq_factor", 4);
  const double original = setting(rope, "original_max_position_embeddings", 8192);
  std::vector<float> divisors;
  for (uint32_t i = 0; i < head_size; i += 2) {
    const double wavelength = 2 * std::numbers::pi * std::pow(base, 1.0 * i / head_size);
    const double turns = original / wavelength;
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

/// Sets the keys of one architecture, which all begin with its name.
struct Keys {
  gguf_context* gguf;
  std::string prefix;

  void set(const char* key, uint32_t value) const {
    gguf_set_val_u32(gguf, (prefix + key).c_str(), value);
  }
  void set(const char* key, double value) const {
    gguf_set_val_f32(gguf, (prefix + key).c_str(), static_cast<float>(value));
  }
  void set(const char* key, const char* value) const {
    gguf_set_val_str(gguf, (prefix + key).c_str(), value);
  }
};

/// Returns the divisors of the frequencies, if the scaling is of the kind that has them.
std::vector<float> set_rope(const Keys& keys, const HubJson& json, uint32_t head_size,
                            uint32_t context) {
  // Version 5 of transformers moved these settings.
  const HubJson& modern = member(json, "rope_parameters");
  const HubJson& rope = modern.is_null() ? member(json, "rope_scaling") : modern;
  const auto base =
      static_cast<float>(setting(rope, "rope_theta", setting(json, "rope_theta", 1e4)));
  if (setting(rope, "partial_rotary_factor", setting(json, "partial_rotary_factor", 1)) != 1) {
    refuse_model("partial rotary embeddings");
  }
  keys.set("rope.dimension_count", head_size);
  keys.set("rope.freq_base", base);

  const std::string type = text_of(rope, rope.contains("rope_type") ? "rope_type" : "type");
  // Dynamic scaling starts beyond the model's context.
  if (type.empty() || type == "default" || type == "dynamic") return {};
  if (type == "llama3") return llama3_divisors(rope, base, head_size);
  const bool plain_yarn = type == "yarn" && setting(rope, "beta_fast", 32) == 32 &&
                          setting(rope, "beta_slow", 1) == 1 && member(rope, "mscale").is_null() &&
                          member(rope, "attention_factor").is_null() &&
                          member(rope, "truncate") != false;
  if (type != "linear" && !plain_yarn) refuse_model("this kind of RoPE scaling, " + excerpt(type));
  keys.set("rope.scaling.type", type.c_str());
  keys.set("rope.scaling.factor", setting(rope, "factor"));
  keys.set("rope.scaling.original_context_length",
           count_setting(rope, "original_max_position_embeddings", context));
  return {};
}

/// Records how the model's authors recommend to sample.
void set_sampling(gguf_context* gguf, const HubJson& generation) {
  if (member(generation, "do_sample") != true) return;
  for (const auto& [theirs, ours] :
       {std::pair("temperature", "general.sampling.temp"),
        std::pair("top_p", "general.sampling.top_p"), std::pair("min_p", "general.sampling.min_p"),
        std::pair("repetition_penalty", "general.sampling.penalty_repeat")}) {
    if (member(generation, theirs).is_number()) gguf_set_val_f32(gguf, ours, generation[theirs]);
  }
  if (member(generation, "top_k").is_number_unsigned()) {
    gguf_set_val_i32(gguf, "general.sampling.top_k", generation["top_k"]);
  }
}

/// The architecture's name in GGUF.
std::string architecture_of(const HubJson& json) {
  const std::string type = text_of(json, "model_type");
  const bool named_llama = member(json, "architectures") == HubJson::array({"LlamaForCausalLM"});
  if (type != "llama" && type != "mistral" && type != "smollm3" && !named_llama) {
    refuse_model(fmt::format("the architecture \"{}\"", excerpt(type)));
  }
  const std::string activation = text_of(json, "hidden_act");
  if (!activation.empty() && activation != "silu")
    refuse_model("the activation " + excerpt(activation));
  return type == "smollm3" ? type : "llama";
}

}  // namespace

Conversion llama_conversion(const std::filesystem::path& folder, const HubJson& config) {
  const std::string architecture = architecture_of(config);
  const uint32_t vocabulary = count_setting(config, "vocab_size");
  const uint32_t layers = count_setting(config, "num_hidden_layers");
  const uint32_t width = count_setting(config, "hidden_size");
  const uint32_t ffn_width = count_setting(config, "intermediate_size");
  const uint32_t heads = count_setting(config, "num_attention_heads");
  const uint32_t kv_heads = count_setting(config, "num_key_value_heads", heads);
  const uint32_t head_size = count_setting(config, "head_dim", width / heads);
  if (layers > kMaxLayers || heads % kv_heads != 0 || head_size % 2 != 0) {
    refuse_model("these numbers of layers and heads");
  }
  if (architecture == "smollm3") require_smollm3_layers(config, layers);
  const uint32_t positions = count_setting(config, "max_position_embeddings", 2048);
  // Within its window, Mistral's attention is Llama's.
  const bool mistral = text_of(config, "model_type") == "mistral";
  const uint32_t window = mistral ? count_setting(config, "sliding_window", positions) : positions;

  Conversion conversion;
  const Keys keys{conversion.model_keys.get(), architecture + "."};
  gguf_set_val_str(keys.gguf, "general.architecture", architecture.c_str());
  keys.set("vocab_size", vocabulary);
  keys.set("context_length", std::min(positions, window));
  keys.set("block_count", layers);
  keys.set("embedding_length", width);
  keys.set("feed_forward_length", ffn_width);
  keys.set("attention.head_count", heads);
  keys.set("attention.head_count_kv", kv_heads);
  keys.set("attention.key_length", head_size);
  keys.set("attention.value_length", head_size);
  keys.set("attention.layer_norm_rms_epsilon", setting(config, "rms_norm_eps", 1e-6));
  conversion.rope_divisors = set_rope(keys, config, head_size, positions);
  set_sampling(keys.gguf, read_json(folder / "generation_config.json"));
  set_bpe_tokenizer(conversion.tokenizer_keys.get(), folder, vocabulary);

  const uint64_t query_rows = uint64_t{heads} * head_size;
  const uint64_t key_rows = uint64_t{kv_heads} * head_size;
  std::vector<TensorRule>& tensors = conversion.tensors;
  tensors.push_back({"model.embed_tokens.weight", "token_embd.weight", {vocabulary, width}});
  for (uint32_t layer = 0; layer < layers; ++layer) {
    const std::string from = fmt::format("model.layers.{}.", layer);
    const std::string to = fmt::format("blk.{}.", layer);
    tensors.push_back({from + "input_layernorm.weight", to + "attn_norm.weight", {width}});
    conversion.add_linear(from + "self_attn.q_proj", to + "attn_q", query_rows, width, head_size);
    conversion.add_linear(from + "self_attn.k_proj", to + "attn_k", key_rows, width, head_size);
    conversion.add_linear(from + "self_attn.v_proj", to + "attn_v", key_rows, width);
    conversion.add_linear(from + "self_attn.o_proj", to + "attn_output", width, query_rows);
    tensors.push_back({from + "post_attention_layernorm.weight", to + "ffn_norm.weight", {width}});
    conversion.add_linear(from + "mlp.gate_proj", to + "ffn_gate", ffn_width, width);
    conversion.add_linear(from + "mlp.up_proj", to + "ffn_up", ffn_width, width);
    conversion.add_linear(from + "mlp.down_proj", to + "ffn_down", width, ffn_width);
    conversion.unused.push_back(from + "self_attn.rotary_emb.inv_freq");  // The config gives it.
  }
  tensors.push_back({"model.norm.weight", "output_norm.weight", {width}});
  // Without an output matrix, llama.cpp uses the embeddings. SmolLM3 ties them unless told not to.
  const HubJson& tied = member(config, "tie_word_embeddings");
  if (tied.is_null() ? architecture == "smollm3" : tied == true) {
    conversion.unused.emplace_back("lm_head.weight");
  } else {
    tensors.push_back({"lm_head.weight", "output.weight", {vocabulary, width}});
  }
  return conversion;
}

}  // namespace kvgraft::hub
