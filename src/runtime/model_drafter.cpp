#include "runtime/model_drafter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"

namespace kvgraft::runtime {
namespace {

/// The small model starts with this many of the latest tokens, and again when its context is full.
constexpr size_t kExcerptTokens = 192;
constexpr size_t kDraftContext = 768;
constexpr size_t kLongestGuessing = 16;
/// It may read this many tokens for each one of the reply, so that a short reply loses little.
constexpr size_t kReadPerReplied = 24;

constexpr double kAdaptation = 0.1;
constexpr size_t kShortestRest = 16;

void move_towards(double& average, double sample) { average += kAdaptation * (sample - average); }

/// Models of one family may differ in the padding and the control tokens of their vocabularies.
bool spell_alike(const engine::Vocabulary& a, const engine::Vocabulary& b) {
  const size_t common = std::min(a.size(), b.size());
  size_t alike = 0;
  for (Token token = 0; std::cmp_less(token, common); ++token) {
    if (a.piece(token, false) == b.piece(token, false)) ++alike;
  }
  return alike >= std::max(a.size(), b.size()) / 20 * 19;
}

}  // namespace

std::unique_ptr<engine::Engine> load_draft_model(const std::filesystem::path& path,
                                                 const engine::Engine& target, ModelOptions options,
                                                 kernels::ThreadPool& pool) {
  options = {.threads = options.threads,
             .context = kDraftContext,
             .parallel = options.parallel,
             .device = options.device};
  auto model = std::make_unique<engine::Engine>(path, options, &pool);
  if (!spell_alike(model->vocabulary(), target.vocabulary())) {
    fail(ErrorKind::InvalidInput, "the draft model {} has another vocabulary than the model",
         path.string());
  }
  if (model->model().is_recurrent()) {
    fail(ErrorKind::InvalidInput, "{} is recurrent, so it cannot take back a wrong draft",
         path.string());
  }
  return model;
}

ModelDrafter::ModelDrafter(engine::Engine& model, int slot, size_t target_vocabulary)
    : model_(model),
      slot_(slot),
      vocabulary_(std::min(target_vocabulary, model.vocabulary().size())) {}

void ModelDrafter::observe(Token token) {
  ++replied_;
  if (judged_ > right_ || judged_ == guesses_.size()) return;
  const Guess& guess = guesses_[judged_++];
  const bool right = guess.token == token;
  if (right) ++right_;
  move_towards(chance_at_[guess.level], right ? 1 : 0);
  move_towards(chance_, right ? 1 : 0);
}

std::vector<Token> ModelDrafter::draft(std::span<const Token> tokens, size_t most,
                                       const StepCosts& costs) {
  settle(costs);
  const size_t unread = held_.empty() ? std::min(tokens.size(), kExcerptTokens) : 0;
  if (costs.plain_ms == 0 || replied_ < rests_until_ || unread > replied_ * kReadPerReplied) {
    return {};
  }
  std::vector<Token> text = excerpt_of(tokens);
  std::vector<Token> draft;
  for (double kept = 1; draft.size() < std::min(most, kLongestGuessing);) {
    const Guess& guess = guesses_.emplace_back(guess_after(text));
    kept *= chance_at_[guess.level];
    if (!StepCosts::pays(kept, costs.of_token(draft.size()))) break;
    draft.push_back(guess.token);
    text.push_back(guess.token);
    if (!StepCosts::pays(kept * chance_, costs.of_token(draft.size()) + guess_cost(costs))) break;
  }
  drafted_ = draft.size();
  return draft;
}

double ModelDrafter::guess_cost(const StepCosts& costs) const {
  return costs.plain_ms > 0 ? guess_ms_ / costs.plain_ms : 0;
}

// Books what the last attempt saved and cost.
void ModelDrafter::settle(const StepCosts& costs) {
  if (guesses_.empty()) return;
  double cost = static_cast<double>(guesses_.size()) * guess_cost(costs);
  for (size_t i = 0; i < drafted_; ++i) cost += costs.of_token(i);
  move_towards(gain_, static_cast<double>(std::min(right_, drafted_)) - cost);
  guesses_.clear();
  judged_ = right_ = 0;
  if (gain_ >= 0) return;
  rest_ = std::max(kShortestRest, 2 * rest_);
  rests_until_ = replied_ + rest_;
  gain_ = kAdaptation;  // Enough for a few more attempts.
}

// The first token stays, because attention learns to lean on it.
std::vector<Token> ModelDrafter::excerpt_of(std::span<const Token> tokens) {
  const size_t length = tokens.size() - skipped_;
  if (length > held_.size() + kExcerptTokens || length + kLongestGuessing > kDraftContext) {
    skipped_ = tokens.size() - kExcerptTokens;
    held_.clear();
  }
  std::vector<Token> text(tokens.begin() + static_cast<ptrdiff_t>(skipped_), tokens.end());
  text[0] = tokens[0];
  std::ranges::replace_if(
      text, [&](Token token) { return std::cmp_greater_equal(token, vocabulary_); }, 0);
  return text;
}

ModelDrafter::Guess ModelDrafter::guess_after(std::span<const Token> text) {
  const Stopwatch stopwatch;
  const size_t kept = std::ranges::mismatch(held_, text.first(text.size() - 1)).in1 - held_.begin();
  const std::span<const Token> added = text.subspan(kept);
  model_.cache().truncate(slot_, kept);
  model_.context().compute(std::array{engine::Part{slot_, kept, added, 1}});
  held_.assign(text.begin(), text.end());

  const std::span<const float> logits =
      model_.context().logits(added.size() - 1).first(vocabulary_);
  const auto best = std::ranges::max_element(logits);
  float total = 0;
  for (const float logit : logits) {
    if (logit > *best - 8) total += std::exp(logit - *best);  // The rest add next to nothing.
  }
  if (added.size() <= 2) {
    if (guess_ms_ == 0) guess_ms_ = stopwatch.elapsed_ms();
    move_towards(guess_ms_, stopwatch.elapsed_ms());
  }
  return {.token = static_cast<Token>(best - logits.begin()),
          .level = total > 1 ? static_cast<size_t>(kLevels / (total + 1e-3)) : kLevels - 1};
}

}  // namespace kvgraft::runtime
