#include "engine/sampler.h"

#include <llama.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "engine/vocabulary.h"
#include "kernels/rows.h"

namespace kvgraft::engine {
namespace {

constexpr int kPenaltyWindow = 64;  // Tokens, as in llama.cpp.
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Dividing by less could overflow a logit, and the choice is greedy in all but name.
constexpr float kLeastTemperature = 1e-5F;

void check_settings(const Vocabulary& vocabulary, const Sampling& sampling) {
  check_range("the temperature", sampling.temperature, 0, 100);
  check_range("top-p", sampling.top_p, 0, 1);
  check_range("min-p", sampling.min_p, 0, 1);
  check_range("the repeat penalty", sampling.repeat_penalty, 0.01F, 100);
  check_range("the frequency penalty", sampling.frequency_penalty, -100, 100);
  check_range("the presence penalty", sampling.presence_penalty, -100, 100);
  for (const auto& [token, bias] : sampling.logit_bias) {
    vocabulary.check(token);
    check_range("a logit bias", bias, -kInfinity, 1e6F);
  }
}

bool has_penalties(const Sampling& sampling) {
  return sampling.repeat_penalty != 1 || sampling.frequency_penalty != 0 ||
         sampling.presence_penalty != 0;
}

llama_sampler* make_chain(const Vocabulary& vocabulary, const Sampling& sampling) {
  const bool greedy = sampling.temperature < kLeastTemperature;
  if (greedy && sampling.logit_bias.empty() && vocabulary.suppressed().empty() &&
      !has_penalties(sampling) && sampling.grammar.empty()) {
    return nullptr;
  }
  llama_sampler* chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  const auto add = [chain](llama_sampler* link) { llama_sampler_chain_add(chain, link); };
  std::vector<llama_logit_bias> biases;
  biases.reserve(sampling.logit_bias.size());
  for (const auto& [token, bias] : sampling.logit_bias) biases.push_back({token, bias});
  for (const Token token : vocabulary.suppressed()) biases.push_back({token, -kInfinity});
  add(llama_sampler_init_logit_bias(static_cast<int32_t>(vocabulary.size()),
                                    static_cast<int32_t>(biases.size()), biases.data()));
  add(llama_sampler_init_penalties(kPenaltyWindow, sampling.repeat_penalty,
                                   sampling.frequency_penalty, sampling.presence_penalty));
  if (greedy) {
    add(llama_sampler_init_greedy());
    return chain;
  }
  add(llama_sampler_init_top_k(sampling.top_k));
  add(llama_sampler_init_top_p(sampling.top_p, 1));
  add(llama_sampler_init_min_p(sampling.min_p, 1));
  add(llama_sampler_init_temp(sampling.temperature));
  // To llama.cpp the largest seed means a random one.
  add(llama_sampler_init_dist(std::min(sampling.seed, LLAMA_DEFAULT_SEED - 1)));
  return chain;
}

/// The token that a grammar writes as "<[42]>", or by its text.
Token grammar_token(const Vocabulary& vocabulary, std::string_view text) {
  Token token = 0;
  if (text.starts_with("<[") && text.ends_with("]>") &&
      std::from_chars(text.begin() + 2, text.end(), token).ptr == text.end() - 2) {
    vocabulary.check(token);
    return token;
  }
  for (const Piece& piece : vocabulary.pieces()) {
    if (piece.bytes == text) return piece.token;
  }
  fail(ErrorKind::InvalidInput, "the grammar's {} is no token of this model", excerpt(text));
}

Token likeliest(std::span<const float> logits) {
  return static_cast<Token>(std::ranges::find(logits, kernels::maximum(logits)) - logits.begin());
}

}  // namespace

Sampler::Sampler(const Vocabulary& vocabulary, const Sampling& sampling,
                 std::span<const Token> prompt)
    : vocabulary_(vocabulary), chain_(nullptr, llama_sampler_free) {
  check_settings(vocabulary, sampling);
  chain_.reset(make_chain(vocabulary, sampling));
  if (!sampling.grammar.empty()) {
    grammar_.emplace(
        Grammar::parse(sampling.grammar, std::bind_front(grammar_token, std::cref(vocabulary))));
  }
  if (!chain_) return;
  for (const Token token : prompt.last(std::min<size_t>(prompt.size(), kPenaltyWindow))) {
    llama_sampler_accept(chain_.get(), token);
  }
}

Sampler::~Sampler() = default;

Token Sampler::next(std::span<const float> logits) {
  if (!are_numbers(logits)) fail(ErrorKind::Corrupt, "the model's logits are not numbers");
  if (!chain_) return likeliest(logits);
  // Trying the whole vocabulary against a grammar can cost more than the model's own step.
  Token token = draw(logits, false);
  if (grammar_ && !fits_grammar(token)) token = draw(logits, true);
  llama_sampler_accept(chain_.get(), token);
  if (grammar_ && !vocabulary_.ends_reply(token)) grammar_->accept(vocabulary_.piece_of(token));
  return token;
}

Token Sampler::draw(std::span<const float> logits, bool under_grammar) {
  candidates_.resize(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) candidates_[i] = {static_cast<Token>(i), logits[i], 0};
  if (under_grammar) {
    for (llama_token_data& candidate : candidates_) candidate.logit = -kInfinity;
    for (const Token token : grammar_->allowed(vocabulary_.pieces())) {
      candidates_[token].logit = logits[token];
    }
    for (const Token token : vocabulary_.reply_ends()) {
      candidates_[token].logit = grammar_->is_complete() ? logits[token] : -kInfinity;
    }
  }
  llama_token_data_array array = {candidates_.data(), candidates_.size(), -1, false};
  llama_sampler_apply(chain_.get(), &array);
  if (array.selected < 0 || array.data[array.selected].logit == -kInfinity) {
    fail(ErrorKind::InvalidInput, "the grammar and the logit bias leave no token to choose");
  }
  return array.data[array.selected].id;
}

bool Sampler::fits_grammar(Token token) {
  if (vocabulary_.ends_reply(token)) return grammar_->is_complete();
  return grammar_->allows(vocabulary_.piece_of(token));
}

Logprobs log_probabilities(std::span<const float> logits, Token token, size_t alternatives) {
  const float peak = kernels::maximum(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - peak);
  const double normalizer = peak + std::log(total);
  const auto at = [&](Token t) {
    return TokenLogprob{t, static_cast<float>(logits[t] - normalizer)};
  };

  Logprobs result{.actual = at(token)};
  if (alternatives == 0) return result;
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + static_cast<ptrdiff_t>(std::min(alternatives, order.size()));
  std::ranges::partial_sort(order, last, [&](Token a, Token b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  std::transform(order.begin(), last, std::back_inserter(result.top), at);
  return result;
}

// With no early way out, the compiler can use vectors.
bool are_numbers(std::span<const float> logits) {
  int all = 1;
  for (const float logit : logits) all &= static_cast<int>(logit < kInfinity);
  return all != 0;
}

}  // namespace kvgraft::engine
