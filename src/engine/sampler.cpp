#include "engine/sampler.h"

#include <llama.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/model.h"
#include "engine/vocabulary.h"
#include "kernels/rows.h"

namespace kvgraft::engine {
namespace {

constexpr int kLongestWindow = 1 << 18;  // Of the penalties, in tokens.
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
  check_range("the penalties' window", sampling.repeat_last_n, -1, INT_MAX);
  check_range("the DRY multiplier", sampling.dry_multiplier, 0, 100);
  check_range("the DRY base", sampling.dry_base, sampling.dry_multiplier > 0 ? 1 : 0, 100);
  check_range("the length that DRY allows", sampling.dry_allowed_length, 0, INT_MAX);
  check_range("DRY's window", sampling.dry_penalty_last_n, -1, INT_MAX);
  for (const auto& [token, bias] : sampling.logit_bias) {
    vocabulary.check(token);
    check_range("a logit bias", bias, -kInfinity, 1e6F);
  }
}

bool has_penalties(const Sampling& sampling) {
  return sampling.repeat_penalty != 1 || sampling.frequency_penalty != 0 ||
         sampling.presence_penalty != 0 || sampling.dry_multiplier != 0;
}

int window(int last_n) { return last_n < 0 ? kLongestWindow : std::min(last_n, kLongestWindow); }

llama_sampler* make_dry(const Vocabulary& vocabulary, const Sampling& sampling) {
  std::vector<const char*> breakers;
  breakers.reserve(sampling.dry_sequence_breakers.size());
  for (const std::string& breaker : sampling.dry_sequence_breakers)
    breakers.push_back(breaker.c_str());
  return llama_sampler_init_dry(vocabulary.handle(), kLongestWindow, sampling.dry_multiplier,
                                sampling.dry_base, sampling.dry_allowed_length,
                                window(sampling.dry_penalty_last_n), breakers.data(),
                                breakers.size());
}

uint32_t seed_of(const Sampling& sampling, std::span<const Token> prompt) {
  uint32_t mixed = 0;
  if (sampling.seed_from_prompt)
    std::memcpy(&mixed, sha256(std::as_bytes(prompt)).data(), sizeof mixed);
  // To llama.cpp the largest seed means a random one.
  return std::min(sampling.seed + mixed, LLAMA_DEFAULT_SEED - 1);
}

llama_sampler* make_chain(const Vocabulary& vocabulary, const Sampling& sampling,
                          std::span<const Token> prompt) {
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
  add(llama_sampler_init_penalties(window(sampling.repeat_last_n), sampling.repeat_penalty,
                                   sampling.frequency_penalty, sampling.presence_penalty));
  if (sampling.dry_multiplier > 0) add(make_dry(vocabulary, sampling));
  if (greedy) {
    add(llama_sampler_init_greedy());
    return chain;
  }
  add(llama_sampler_init_top_k(sampling.top_k));
  add(llama_sampler_init_top_p(sampling.top_p, 1));
  add(llama_sampler_init_min_p(sampling.min_p, 1));
  add(llama_sampler_init_temp(sampling.temperature));
  add(llama_sampler_init_dist(seed_of(sampling, prompt)));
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
  chain_.reset(make_chain(vocabulary, sampling, prompt));
  if (!sampling.grammar.empty()) {
    grammar_.emplace(
        Grammar::parse(sampling.grammar, std::bind_front(grammar_token, std::cref(vocabulary))));
  }
  if (!has_penalties(sampling)) return;
  for (const Token token : prompt) llama_sampler_accept(chain_.get(), token);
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

Sampling recommended_sampling(const Model& model) {
  Sampling sampling;
  const auto read = [&]<class T>(llama_model_meta_key key, T& setting, T least, T most) {
    std::array<char, 64> text{};
    llama_model_meta_val_str(model.handle(), llama_model_meta_key_str(key), text.data(),
                             text.size());
    T value{};
    const bool is_number = std::from_chars(text.begin(), text.end(), value).ec == std::errc();
    if (is_number && value >= least && value <= most) setting = value;
  };
  read(LLAMA_MODEL_META_KEY_SAMPLING_TEMP, sampling.temperature, 0.0F, 100.0F);
  read(LLAMA_MODEL_META_KEY_SAMPLING_TOP_K, sampling.top_k, 0, INT_MAX);
  read(LLAMA_MODEL_META_KEY_SAMPLING_TOP_P, sampling.top_p, 0.0F, 1.0F);
  read(LLAMA_MODEL_META_KEY_SAMPLING_MIN_P, sampling.min_p, 0.0F, 1.0F);
  read(LLAMA_MODEL_META_KEY_SAMPLING_PENALTY_REPEAT, sampling.repeat_penalty, 0.01F, 100.0F);
  read(LLAMA_MODEL_META_KEY_SAMPLING_PENALTY_LAST_N, sampling.repeat_last_n, -1, INT_MAX);
  return sampling;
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

// Any NaN, or any +infinity, shows in the sum.
bool are_numbers(std::span<const float> logits) { return kernels::sum(logits) < kInfinity; }

}  // namespace kvgraft::engine
