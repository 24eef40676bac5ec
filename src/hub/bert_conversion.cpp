#include <llama.h>

#include <algorithm>

#include "base/text.h"
#include "hub/conversion.h"
#include "hub/tokenizers.h"

namespace kvgraft::hub {
namespace {

/// How sentence-transformers would make one vector of a text's states.
uint32_t pooling_of(const std::filesystem::path& folder) {
  for (const HubJson& module : read_json(folder / "modules.json")) {
    const std::string type = text_of(module, "type");
    if (!type.ends_with("Transformer") && !type.ends_with("Pooling") &&
        !type.ends_with("Normalize")) {
      refuse_model("the module " + excerpt(type));
    }
  }
  const HubJson pooling = read_json(folder / "1_Pooling/config.json");
  std::string modes = text_of(pooling, "pooling_mode");
  for (const auto& [key, value] : pooling.items()) {
    constexpr std::string_view kMode = "pooling_mode_";
    if (key.starts_with(kMode) && value == true) modes += key.substr(kMode.size());
  }
  if (modes == "cls" || modes == "cls_token") return LLAMA_POOLING_TYPE_CLS;
  if (modes.empty() || modes == "mean" || modes == "mean_tokens") return LLAMA_POOLING_TYPE_MEAN;
  refuse_model("the pooling " + excerpt(modes));
}

/// Sets the words that the model was trained to see before a query and before a passage.
void set_prefixes(gguf_context* gguf, const std::filesystem::path& folder) {
  const HubJson config = read_json(folder / "config_sentence_transformers.json");
  const HubJson& prompts = member(config, "prompts");
  std::string query = text_of(prompts, "query");
  std::string passage = text_of(prompts, prompts.contains("passage") ? "passage" : "document");
  // The E5 models name theirs only in their model cards.
  if (query.empty() && size_of_file(folder / "README.md")) {
    const std::string card = read_file(folder / "README.md", 64 << 20);
    if (card.find(R"("query: ")") != std::string::npos) query = "query: ";
    if (card.find(R"("passage: ")") != std::string::npos) passage = "passage: ";
  }
  if (!query.empty()) gguf_set_val_str(gguf, "kvgraft.prefix.query", query.c_str());
  if (!passage.empty()) gguf_set_val_str(gguf, "kvgraft.prefix.passage", passage.c_str());
}

void add_norm(Conversion& conversion, const std::string& source, const std::string& name,
              uint64_t width) {
  for (const char* part : {".weight", ".bias"}) {
    conversion.tensors.push_back({source + ".LayerNorm" + part, name + part, {width}});
  }
}

void add_layer(Conversion& conversion, uint32_t layer, uint64_t width, uint64_t ffn_width) {
  const std::string from = fmt::format("encoder.layer.{}.", layer);
  const std::string to = fmt::format("blk.{}.", layer);
  conversion.add_linear(from + "attention.self.query", to + "attn_q", width, width);
  conversion.add_linear(from + "attention.self.key", to + "attn_k", width, width);
  conversion.add_linear(from + "attention.self.value", to + "attn_v", width, width);
  conversion.add_linear(from + "attention.output.dense", to + "attn_output", width, width);
  add_norm(conversion, from + "attention.output", to + "attn_output_norm", width);
  conversion.add_linear(from + "intermediate.dense", to + "ffn_up", ffn_width, width);
  conversion.add_linear(from + "output.dense", to + "ffn_down", width, ffn_width);
  add_norm(conversion, from + "output", to + "layer_output_norm", width);
}

bool is_cross_encoder(const HubJson& config) {
  const bool classifies =
      member(config, "architectures").dump().find("SequenceClassification") != std::string::npos;
  if (classifies && member(config, "id2label").size() != 1) refuse_model("several classes");
  return classifies;
}

}  // namespace

Conversion bert_conversion(const std::filesystem::path& folder, const HubJson& config) {
  const std::string activation = text_of(config, "hidden_act");
  if (!activation.empty() && !activation.starts_with("gelu")) {
    refuse_model("the activation " + excerpt(activation));
  }
  const std::string embedding = text_of(config, "position_embedding_type");
  if (!embedding.empty() && embedding != "absolute") refuse_model("relative positions");
  const uint32_t vocabulary = count_setting(config, "vocab_size");
  const uint32_t layers = count_setting(config, "num_hidden_layers");
  const uint32_t width = count_setting(config, "hidden_size");
  const uint32_t ffn_width = count_setting(config, "intermediate_size");
  const uint32_t heads = count_setting(config, "num_attention_heads");
  const uint32_t segments = count_setting(config, "type_vocab_size", 2);
  const uint32_t positions = count_setting(config, "max_position_embeddings", 512);
  // RoBERTa numbers its positions from the padding token's id on.
  const bool roberta = text_of(config, "model_type") != "bert";
  const uint32_t first_position = roberta ? count_setting(config, "pad_token_id", 1) + 1 : 0;
  if (layers > kMaxLayers || width % heads != 0 || first_position >= positions) {
    refuse_model("these numbers of layers, heads and positions");
  }
  // An embedder does worse on longer texts than it was trained on.
  const uint32_t context = std::min(
      positions - first_position,
      count_setting(read_json(folder / "sentence_bert_config.json"), "max_seq_length", positions));
  const bool cross = is_cross_encoder(config);

  Conversion conversion{.unused = {"pooler.", "cls.", "lm_head."},
                        .optional_prefix = roberta ? "roberta." : "bert."};
  gguf_context* gguf = conversion.model_keys.get();
  gguf_set_val_str(gguf, "general.architecture", "bert");
  gguf_set_val_u32(gguf, "bert.context_length", context);
  gguf_set_val_u32(gguf, "bert.block_count", layers);
  gguf_set_val_u32(gguf, "bert.embedding_length", width);
  gguf_set_val_u32(gguf, "bert.feed_forward_length", ffn_width);
  gguf_set_val_u32(gguf, "bert.attention.head_count", heads);
  gguf_set_val_f32(gguf, "bert.attention.layer_norm_epsilon",
                   static_cast<float>(setting(config, "layer_norm_eps", 1e-12)));
  gguf_set_val_bool(gguf, "bert.attention.causal", false);
  gguf_set_val_u32(gguf, "bert.pooling_type",
                   cross ? uint32_t{LLAMA_POOLING_TYPE_RANK} : pooling_of(folder));
  gguf_set_val_u32(gguf, "tokenizer.ggml.token_type_count", segments);
  if (!cross) set_prefixes(gguf, folder);
  set_bert_tokenizer(conversion.tokenizer_keys.get(), folder, vocabulary);

  conversion.tensors = {
      {"embeddings.word_embeddings.weight", "token_embd.weight", {vocabulary, width}},
      {.source = "embeddings.token_type_embeddings.weight",
       .name = "token_types.weight",
       .shape = {segments, width},
       .keep_f32 = true},
      {.source = "embeddings.position_embeddings.weight",
       .name = "position_embd.weight",
       .shape = {positions, width},
       .keep_f32 = true,
       .first_row = first_position,
       .row_limit = context}};
  add_norm(conversion, "embeddings", "token_embd_norm", width);
  for (uint32_t layer = 0; layer < layers; ++layer) add_layer(conversion, layer, width, ffn_width);
  if (cross) {
    conversion.add_linear(roberta ? "classifier.dense" : "pooler.dense", "cls", width, width);
    conversion.add_linear(roberta ? "classifier.out_proj" : "classifier", "cls.output", 1, width);
  }
  return conversion;
}

}  // namespace kvgraft::hub
