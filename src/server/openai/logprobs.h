#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>

#include "kvgraft/runtime.h"

namespace kvgraft::server {

/// A chat choice's `logprobs`.
Json chat_logprobs(const Runtime& runtime, std::span<const Logprobs> positions);

/// Collects a text choice's `logprobs`, whose offsets count characters from the prompt's start.
class TextLogprobs {
 public:
  TextLogprobs(const Runtime& runtime, std::string_view prompt_text);

  /// Lists the prompt too, before anything is added. Nothing predicts its first token.
  void echo(std::span<const Token> prompt, std::span<const Logprobs> from_second);

  void add(const Logprobs& position);

  /// What was added since the last call.
  Json take();

 private:
  void add_token(Token token, Json logprob, Json top);

  const Runtime& runtime_;
  std::string_view prompt_text_;
  size_t offset_;
  size_t unwritten_bytes_ = 0;  ///< What the tokenizer put before the prompt's text, still to come.
  Json columns_;
};

}  // namespace kvgraft::server
