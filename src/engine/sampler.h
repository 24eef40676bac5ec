#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/grammar_matcher.h"
#include "kvgraft/completion.h"

struct llama_sampler;
struct llama_token_data;

namespace kvgraft::engine {

class Model;
class Vocabulary;

/// Chooses the tokens of one reply. The same settings and logits always give the same tokens.
class Sampler {
 public:
  /// Throws InvalidInput for a setting out of range, or a grammar that does not parse.
  Sampler(const Vocabulary& vocabulary, const Sampling& sampling, std::span<const Token> prompt);
  ~Sampler();

  /// Chooses the next token, and takes it as part of the reply.
  Token next(std::span<const float> logits);

 private:
  using Handle = std::unique_ptr<llama_sampler, void (*)(llama_sampler*)>;

  Token draw(std::span<const float> logits, bool under_grammar);
  bool fits_grammar(Token token);

  const Vocabulary& vocabulary_;
  Handle chain_;  ///< Null for plain greedy decoding.
  std::optional<GrammarMatcher> grammar_;
  std::vector<llama_token_data> candidates_;
};

/// The settings in a model's file. It is greedy where the file is silent.
Sampling recommended_sampling(const Model& model);

/// The log probability of `token` under `logits`, with the `alternatives` likeliest tokens.
Logprobs log_probabilities(std::span<const float> logits, Token token, size_t alternatives);

/// Whether every logit is a number. Minus infinity is one: it rules a token out.
bool are_numbers(std::span<const float> logits);

}  // namespace kvgraft::engine
