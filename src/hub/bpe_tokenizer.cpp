#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/text.h"
#include "hub/token_table.h"
#include "hub/tokenizers.h"

namespace kvgraft::hub {
namespace {

using Merge = std::pair<std::string, std::string>;

/// All that a step does to text, as a string to compare.
std::string describe_step(const HubJson& step) {
  const std::string type = text_of(step, "type");
  const auto is = [&](std::string_view key, bool value) { return member(step, key) == value; };
  if (type == "ByteLevel" && is("add_prefix_space", false)) {
    return is("use_regex", false) ? "bytes" : "gpt-2 bytes";
  }
  if (type == "Digits" && is("individual_digits", true)) return "digits";
  if (type == "Split" && text_of(step, "behavior") == "Isolated" && !is("invert", true)) {
    return text_of(member(step, "pattern"), "Regex");
  }
  if (type == "Prepend" && text_of(step, "prepend") == "▁") return "prefix";
  if (type == "Replace" && text_of(member(step, "pattern"), "String") == " " &&
      text_of(step, "content") == "▁") {
    return "spaces";
  }
  if (type == "Metaspace" && text_of(step, "replacement") == "▁" && is("split", false)) {
    return text_of(step, "prepend_scheme") == "never" ? "spaces" : "prefix spaces";
  }
  return "(" + type + ")";
}

/// A way of splitting text that llama.cpp has built in.
struct Scheme {
  std::string_view steps;  ///< The normalizer's and the pre-tokenizer's, by `describe_step`.
  const char* name;        ///< For `tokenizer.ggml.pre`.
  bool ignore_merges = false;

  bool is_sentencepiece() const { return steps.ends_with("spaces"); }
};

constexpr std::string_view kLlama3Steps =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
    R"(\s*[\r\n]+|\s+(?!\S)|\s+ bytes)";
constexpr std::string_view kTekkenSteps =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+ bytes)";

constexpr std::array kSchemes = {
    Scheme{"gpt-2 bytes", "gpt-2"},
    Scheme{"digits gpt-2 bytes", "smollm"},
    Scheme{kLlama3Steps, "llama-bpe", true},
    Scheme{kLlama3Steps, "smaug-bpe"},
    Scheme{kTekkenSteps, "tekken", true},
    Scheme{"prefix spaces", "default"},
    Scheme{"spaces", "default"},
};

const Scheme& scheme_of(const HubJson& tokenizer) {
  const HubJson& model = member(tokenizer, "model");
  if (text_of(model, "type") != "BPE") refuse_tokenizer("it is not a BPE tokenizer");
  if (!(text_of(model, "continuing_subword_prefix") + text_of(model, "end_of_word_suffix"))
           .empty()) {
    refuse_tokenizer("it marks the parts of words");
  }
  for (const HubJson& added : member(tokenizer, "added_tokens")) {
    for (const char* rule : {"lstrip", "rstrip", "single_word"}) {
      if (member(added, rule) == true)
        refuse_tokenizer(fmt::format("an added token has {} set", rule));
    }
  }
  std::string steps;
  for (const auto& [stage, key] :
       {std::pair("normalizer", "normalizers"), std::pair("pre_tokenizer", "pretokenizers")}) {
    for (const HubJson& step : steps_of(member(tokenizer, stage), key)) {
      steps += (steps.empty() ? "" : " ") + describe_step(step);
    }
  }
  const bool ignore_merges = member(model, "ignore_merges") == true;
  const auto* scheme = std::ranges::find_if(kSchemes, [&](const Scheme& candidate) {
    return candidate.steps == steps && candidate.ignore_merges == ignore_merges;
  });
  if (scheme == kSchemes.end())
    refuse_tokenizer("it splits text in an unknown way, " + excerpt(steps, 40));
  return *scheme;
}

std::vector<Merge> merges_of(const HubJson& model) {
  std::vector<Merge> merges;
  for (const HubJson& merge : member(model, "merges")) {
    if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      merges.emplace_back(merge[0], merge[1]);
      continue;
    }
    const std::string text = merge.is_string() ? merge.get<std::string>() : "";
    const size_t space = text.find(' ');
    if (space == std::string::npos) refuse_tokenizer("a merge is malformed");
    merges.emplace_back(text.substr(0, space), text.substr(space + 1));
  }
  return merges;
}

void set_byte_level(gguf_context* gguf, const std::vector<Merge>& merges) {
  std::vector<std::string> lines(merges.size());
  std::ranges::transform(merges, lines.begin(),
                         [](const Merge& merge) { return merge.first + ' ' + merge.second; });
  gguf_set_val_str(gguf, "tokenizer.ggml.model", "gpt2");
  set_strings(gguf, "tokenizer.ggml.merges", lines);
}

/// llama.cpp's SentencePiece joins any two neighbours that make a token, best score first. That is
/// what the merges do if they list every such pair.
void require_all_pairs(const TokenTable& tokens, const std::vector<Merge>& merges) {
  std::unordered_set<std::string> listed;
  for (const auto& [left, right] : merges) listed.insert(fmt::format("{} {}", left, right));
  for (const std::string& text : tokens.texts()) {
    if (!tokens.is_normal(text)) continue;
    for (size_t cut = 1; cut < text.size(); ++cut) {
      const Merge pair(text.substr(0, cut), text.substr(cut));
      if (tokens.is_normal(pair.first) && tokens.is_normal(pair.second) &&
          !listed.contains(fmt::format("{} {}", pair.first, pair.second))) {
        refuse_tokenizer("its merges are not those of a SentencePiece model");
      }
    }
  }
}

void set_sentencepiece(gguf_context* gguf, TokenTable& tokens, const std::vector<Merge>& merges) {
  for (int byte = 0; byte < 256; ++byte) {
    const auto id = tokens.find(fmt::format("<0x{:02X}>", byte));
    if (!id) refuse_tokenizer("it lacks a token for some byte");
    tokens.set_type(*id, LLAMA_TOKEN_TYPE_BYTE);
  }
  require_all_pairs(tokens, merges);
  std::vector<float> scores(tokens.texts().size(), -1e9F);
  for (size_t rank = merges.size(); rank-- > 0;) {
    const auto id = tokens.find(merges[rank].first + merges[rank].second);
    if (id) scores[*id] = -static_cast<float>(rank);
  }
  gguf_set_val_str(gguf, "tokenizer.ggml.model", "llama");
  gguf_set_arr_data(gguf, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, scores.data(), scores.size());
}

/// The special token that the post-processor puts before a text, or nothing.
std::string leading_token(const HubJson& tokenizer) {
  for (const HubJson& step : steps_of(member(tokenizer, "post_processor"), "processors")) {
    const HubJson& pieces = member(step, "single");
    if (text_of(step, "type") != "TemplateProcessing" || !pieces.is_array()) continue;
    if (pieces.empty() || pieces.size() > 2 || !pieces.back().contains("Sequence")) {
      refuse_tokenizer("it puts more than one token around a text");
    }
    return text_of(member(pieces.front(), "SpecialToken"), "id");
  }
  return {};
}

/// The ids that config files give for `key`, each as a number or a list.
std::vector<uint32_t> configured_ids(const std::filesystem::path& folder, const std::string& key,
                                     size_t size) {
  std::vector<uint32_t> ids;
  for (const char* name : {"config.json", "generation_config.json"}) {
    const HubJson config = read_json(folder / name);
    for (const HubJson& id : member(config, key)) {
      if (id.is_number_unsigned() && id < size) ids.push_back(id);
    }
  }
  return ids;
}

void set_special_tokens(gguf_context* gguf, const std::filesystem::path& folder,
                        const TokenTable& tokens, const HubJson& config,
                        const std::string& leading) {
  // Candidates for a role, the tokenizer's own choice first, each once.
  const auto ids_of = [&](const std::string& role) {
    const std::string key = role + "_token";
    const std::string text = text_of(config, key) + text_of(member(config, key), "content");
    std::vector<uint32_t> ids;
    if (const auto id = tokens.find(role == "bos" && !leading.empty() ? leading : text))
      ids = {*id};
    for (const uint32_t id : configured_ids(folder, key + "_id", tokens.texts().size())) {
      if (std::ranges::count(ids, id) == 0) ids.push_back(id);
    }
    return ids;
  };
  const auto set = [&](const std::vector<uint32_t>& ids, size_t index, std::string_view role) {
    if (index >= ids.size()) return;
    gguf_set_val_u32(gguf, fmt::format("tokenizer.ggml.{}_token_id", role).c_str(), ids[index]);
  };
  set(ids_of("bos"), 0, "bos");
  set(ids_of("unk"), 0, "unknown");
  // Generation stops at any of these three.
  const std::vector<uint32_t> ends = ids_of("eos");
  set(ends, 0, "eos");
  set(ends, 1, "eot");
  set(ends, 2, "eom");
}

std::string chat_template(const std::filesystem::path& folder, const HubJson& config) {
  const std::filesystem::path file = folder / "chat_template.jinja";
  if (size_of_file(file)) return read_file(file, 1 << 20);
  for (const HubJson& named : member(config, "chat_template")) {
    if (text_of(named, "name") == "default") return text_of(named, "template");
  }
  return text_of(config, "chat_template");
}

}  // namespace

void set_bpe_tokenizer(gguf_context* gguf, const std::filesystem::path& folder, size_t size) {
  const HubJson tokenizer = read_tokenizer(folder);
  const Scheme& scheme = scheme_of(tokenizer);
  TokenTable tokens(tokenizer, size);
  const std::vector<Merge> merges = merges_of(member(tokenizer, "model"));

  if (scheme.is_sentencepiece()) {
    set_sentencepiece(gguf, tokens, merges);
    gguf_set_val_bool(gguf, "tokenizer.ggml.add_space_prefix", scheme.steps.starts_with("prefix"));
  } else {
    set_byte_level(gguf, merges);
  }
  gguf_set_val_str(gguf, "tokenizer.ggml.pre", scheme.name);
  set_strings(gguf, "tokenizer.ggml.tokens", tokens.texts());
  gguf_set_arr_data(gguf, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, tokens.types().data(),
                    size);

  const HubJson config = read_json(folder / "tokenizer_config.json");
  const std::string leading = leading_token(tokenizer);
  set_special_tokens(gguf, folder, tokens, config, leading);
  // Only the SentencePiece classes of transformers let this setting override the post-processor.
  const HubJson& add_bos = member(config, "add_bos_token");
  const bool overridden = scheme.is_sentencepiece() && add_bos.is_boolean();
  gguf_set_val_bool(gguf, "tokenizer.ggml.add_bos_token",
                    overridden ? add_bos == true : !leading.empty());
  if (const std::string text = chat_template(folder, config); !text.empty()) {
    gguf_set_val_str(gguf, "tokenizer.chat_template", text.c_str());
  }
}

}  // namespace kvgraft::hub
