#include "hub/token_table.h"

#include <algorithm>

#include "base/text.h"

namespace kvgraft::hub {

void refuse_tokenizer(std::string_view why) {
  fail(ErrorKind::InvalidInput,
       "cannot convert this model's tokenizer faithfully: {}; use a GGUF of the model instead",
       why);
}

HubJson read_tokenizer(const std::filesystem::path& folder) {
  HubJson tokenizer = read_json(folder / "tokenizer.json");
  if (tokenizer.is_null()) refuse_tokenizer("there is no tokenizer.json");
  return tokenizer;
}

std::vector<HubJson> steps_of(const HubJson& stage, std::string_view key) {
  if (stage.is_null()) return {};
  if (text_of(stage, "type") != "Sequence") return {stage};
  const HubJson& steps = member(stage, key);
  return {steps.begin(), steps.end()};
}

void set_strings(gguf_context* gguf, const char* key, const std::vector<std::string>& strings) {
  std::vector<const char*> pointers(strings.size());
  std::ranges::transform(strings, pointers.begin(), &std::string::c_str);
  gguf_set_arr_str(gguf, key, pointers.data(), pointers.size());
}

TokenTable::TokenTable(const HubJson& tokenizer, size_t size)
    : texts_(size), types_(size, LLAMA_TOKEN_TYPE_UNUSED) {
  // Unigram lists [text, score] in the order of the ids. The others map each text to its id.
  const HubJson& vocab = member(member(tokenizer, "model"), "vocab");
  size_t index = 0;
  for (const auto& [key, value] : vocab.items()) {
    if (value.is_array() && value.size() == 2 && value[0].is_string() && value[1].is_number()) {
      put(index++, value[0], LLAMA_TOKEN_TYPE_NORMAL);
    } else {
      put(value, key, LLAMA_TOKEN_TYPE_NORMAL);
    }
  }
  for (const HubJson& added : member(tokenizer, "added_tokens")) {
    put(member(added, "id"), text_of(added, "content"),
        member(added, "special") == true ? LLAMA_TOKEN_TYPE_CONTROL
                                         : LLAMA_TOKEN_TYPE_USER_DEFINED);
  }
  for (uint32_t id = 0; id < size; ++id) {
    if (texts_[id].empty()) texts_[id] = fmt::format("[PAD{}]", id);
    // llama.cpp aborts on a repeated token.
    if (!ids_.emplace(texts_[id], id).second) refuse_tokenizer("it repeats " + excerpt(texts_[id]));
  }
}

std::optional<uint32_t> TokenTable::find(const std::string& text) const {
  const auto found = ids_.find(text);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

bool TokenTable::is_normal(const std::string& text) const {
  const auto id = find(text);
  return id && types_[*id] == LLAMA_TOKEN_TYPE_NORMAL;
}

void TokenTable::put(const HubJson& id, const std::string& text, llama_token_type type) {
  if (!id.is_number_unsigned() || id >= texts_.size()) {
    refuse_tokenizer(fmt::format("it has a token beyond the model's {}", texts_.size()));
  }
  if (text.empty() || text.find('\0') != std::string::npos) {
    refuse_tokenizer("a token is empty or has NUL");
  }
  texts_[id] = text;
  types_[id] = type;
}

}  // namespace kvgraft::hub
