#include <openssl/evp.h>

#include "base/text.h"
#include "hub/token_table.h"
#include "hub/tokenizers.h"

namespace kvgraft::hub {
namespace {

/// GGUF marks the pieces that start a word, where WordPiece marks those that go on with one.
std::vector<std::string> mark_word_starts(const TokenTable& tokens) {
  std::vector<std::string> texts = tokens.texts();
  for (size_t id = 0; id < texts.size(); ++id) {
    if (tokens.types()[id] == LLAMA_TOKEN_TYPE_CONTROL) continue;
    const bool goes_on = texts[id].starts_with("##") && texts[id].size() > 2;
    texts[id] = goes_on ? texts[id].substr(2) : "▁" + texts[id];
  }
  return texts;
}

void set_wordpiece(gguf_context* gguf, const HubJson& tokenizer, const TokenTable& tokens) {
  const HubJson& normalizer = member(tokenizer, "normalizer");
  if (text_of(normalizer, "type") != "BertNormalizer" ||
      member(normalizer, "handle_chinese_chars") == false ||
      text_of(member(tokenizer, "pre_tokenizer"), "type") != "BertPreTokenizer" ||
      text_of(member(tokenizer, "model"), "continuing_subword_prefix") != "##") {
    refuse_tokenizer("it does not split text as BERT does");
  }
  const bool lowercase = member(normalizer, "lowercase") != false;
  const HubJson& strip = member(normalizer, "strip_accents");
  gguf_set_val_str(gguf, "tokenizer.ggml.model", "bert");
  gguf_set_val_bool(gguf, "tokenizer.ggml.normalizer.lowercase", lowercase);
  gguf_set_val_bool(gguf, "tokenizer.ggml.normalizer.strip_accents",
                    strip.is_null() ? lowercase : strip == true);
  set_strings(gguf, "tokenizer.ggml.tokens", mark_word_starts(tokens));
}

void set_normalisation_rules(gguf_context* gguf, const std::string& base64) {
  std::vector<unsigned char> rules(base64.size());
  const int size = EVP_DecodeBlock(rules.data(), reinterpret_cast<const uint8_t*>(base64.data()),
                                   static_cast<int>(base64.size()));
  if (size <= 0) refuse_tokenizer("its normalisation rules are damaged");
  gguf_set_arr_data(gguf, "tokenizer.ggml.precompiled_charsmap", GGUF_TYPE_UINT8, rules.data(),
                    size);
}

void set_unigram(gguf_context* gguf, const HubJson& tokenizer, const TokenTable& tokens) {
  // Words are split at white space, so the steps that tidy it change nothing.
  for (const HubJson& step : steps_of(member(tokenizer, "normalizer"), "normalizers")) {
    const std::string type = text_of(step, "type");
    if (type == "Precompiled") {
      set_normalisation_rules(gguf, text_of(step, "precompiled_charsmap"));
    } else if (type != "Strip" && text_of(member(step, "pattern"), "Regex") != " {2,}") {
      refuse_tokenizer("it normalises text in an unknown way, " + excerpt(type));
    }
  }
  for (const HubJson& step : steps_of(member(tokenizer, "pre_tokenizer"), "pretokenizers")) {
    const std::string type = text_of(step, "type");
    if (type != "Metaspace" && type != "WhitespaceSplit") {
      refuse_tokenizer("it splits text in an unknown way, " + excerpt(type));
    }
  }
  std::vector<float> scores;
  for (const HubJson& entry : member(member(tokenizer, "model"), "vocab")) {
    if (!entry.is_array()) refuse_tokenizer("a token has no score");
    scores.push_back(entry[1]);
  }
  scores.resize(tokens.texts().size());
  gguf_set_val_str(gguf, "tokenizer.ggml.model", "t5");
  gguf_set_val_bool(gguf, "tokenizer.ggml.add_space_prefix", true);
  gguf_set_val_bool(gguf, "tokenizer.ggml.remove_extra_whitespaces", true);
  gguf_set_arr_data(gguf, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, scores.data(), scores.size());
  set_strings(gguf, "tokenizer.ggml.tokens", tokens.texts());
}

}  // namespace

void set_bert_tokenizer(gguf_context* gguf, const std::filesystem::path& folder, size_t size) {
  const HubJson tokenizer = read_tokenizer(folder);
  const std::string type = text_of(member(tokenizer, "model"), "type");
  const bool unigram = type == "Unigram";
  if (!unigram && type != "WordPiece") refuse_tokenizer("it is neither WordPiece nor Unigram");
  TokenTable tokens(tokenizer, size);

  const auto set_id = [&](const char* key, const char* wordpiece_text, const char* unigram_text) {
    const std::string text = unigram ? unigram_text : wordpiece_text;
    const std::optional<uint32_t> id = tokens.find(text);
    if (!id) refuse_tokenizer("it lacks the token " + text);
    tokens.set_type(*id, LLAMA_TOKEN_TYPE_CONTROL);
    gguf_set_val_u32(gguf, key, *id);
  };
  set_id("tokenizer.ggml.bos_token_id", "[CLS]", "<s>");
  set_id("tokenizer.ggml.eos_token_id", "[SEP]", "</s>");
  set_id("tokenizer.ggml.seperator_token_id", "[SEP]", "</s>");  // So spelt in GGUF.
  set_id("tokenizer.ggml.unknown_token_id", "[UNK]", "<unk>");
  gguf_set_val_bool(gguf, "tokenizer.ggml.add_bos_token", true);
  gguf_set_val_bool(gguf, "tokenizer.ggml.add_eos_token", true);
  (unigram ? set_unigram : set_wordpiece)(gguf, tokenizer, tokens);
  gguf_set_arr_data(gguf, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, tokens.types().data(),
                    size);
}

}  // namespace kvgraft::hub
