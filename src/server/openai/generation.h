#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "kvgraft/completion.h"
#include "server/routes.h"

namespace kvgraft::server {

inline constexpr int kMaxChoices = 128;  ///< `n` times the number of prompts.
inline constexpr int kMaxAlternatives = 20;

struct Streaming {
  bool enabled = false;
  bool usage = false;     ///< End with a chunk of usage.
  bool timings = false;   ///< Put the speed so far in each chunk.
  bool progress = false;  ///< Report the prefill in chunks of its own.
};

/// The options that chat and text completions share.
struct Generation {
  Request request;  ///< Complete but for its prompt, its callbacks and a schema's grammar.
  int choices = 1;  ///< For each prompt.
  Streaming streaming;
  std::string_view grammar_field;  ///< The field that gave the request a grammar, if one did.
  Json schema;                     ///< What the reply must fit, or null.

  /// The request for one of a prompt's choices: each has a seed of its own.
  Request request_for(int choice) const;

  /// Refuses several choices whose log probabilities could fill the memory. `scored_tokens` counts
  /// the tokens of all prompts that are echoed.
  void check_volume(const Fields& fields, size_t prompts, size_t scored_tokens,
                    size_t context) const;
};

/// Reads OpenAI's fields and llama-server's. The caller reads its own, and refuses the rest.
Generation read_generation(Fields& fields, const Visit& visit, const Runtime& runtime);

/// Reads an array of token ids, which is or is within the field `name`.
std::vector<Token> read_tokens(const Json& ids, const Fields& fields, std::string_view name,
                               const ModelInfo& model);

}  // namespace kvgraft::server
