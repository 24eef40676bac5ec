#pragma once

#include <llama.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hub/hub_json.h"

/// What all kinds of tokenizer.json have in common.
namespace kvgraft::hub {

[[noreturn]] void refuse_tokenizer(std::string_view why);

HubJson read_tokenizer(const std::filesystem::path& folder);

/// The steps of a tokenizer's stage, which is null, one step or a sequence under `key`.
std::vector<HubJson> steps_of(const HubJson& stage, std::string_view key);

void set_strings(gguf_context* gguf, const char* key, const std::vector<std::string>& strings);

/// The tokens by id, with their types.
class TokenTable {
 public:
  TokenTable(const HubJson& tokenizer, size_t size);

  const std::vector<std::string>& texts() const { return texts_; }
  const std::vector<int32_t>& types() const { return types_; }
  void set_type(uint32_t id, llama_token_type type) { types_[id] = type; }

  std::optional<uint32_t> find(const std::string& text) const;
  bool is_normal(const std::string& text) const;

 private:
  void put(const HubJson& id, const std::string& text, llama_token_type type);

  std::vector<std::string> texts_;
  std::vector<int32_t> types_;
  std::unordered_map<std::string, uint32_t> ids_;
};

}  // namespace kvgraft::hub
