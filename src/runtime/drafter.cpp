#include "runtime/drafter.h"

#include <cmath>

#include "runtime/precedents.h"

namespace kvgraft::runtime {

void Drafter::observe(std::span<const Token> tokens) {
  constexpr double kLearningRate = 0.2;
  if (model_) model_->observe(tokens.back());
  if (guesses_.empty()) return;
  const bool right = guesses_.front().token == tokens.back();
  trust_ *= std::exp(kLearningRate * (static_cast<double>(right) - guesses_.front().chance));
  guesses_.erase(guesses_.begin(), right ? guesses_.begin() + 1 : guesses_.end());
}

std::vector<Token> Drafter::draft(std::span<const Token> tokens, size_t most) {
  guesses_.clear();
  std::vector<Token> draft;
  if (most == 0) return draft;
  Precedents precedents(tokens, earlier_ ? *earlier_ : std::span<const Token>());
  for (double kept = 1; draft.size() < most;) {
    const std::optional<Precedents::Vote> vote = precedents.next();
    if (!vote) break;
    guesses_.push_back({vote->token, 1 - 1 / (1 + trust_ * vote->odds)});
    kept *= guesses_.back().chance;
    if (!StepCosts::pays(kept, costs_.of_token(draft.size()))) break;
    draft.push_back(vote->token);
  }
  if (model_ && (guesses_.empty() || model_->worth(costs_) > guesses_.front().chance)) {
    if (std::vector<Token> better = model_->draft(tokens, most, costs_); !better.empty())
      return better;
  }
  return draft;
}

}  // namespace kvgraft::runtime
