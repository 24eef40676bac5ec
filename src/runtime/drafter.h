#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "kvgraft/completion.h"
#include "runtime/model_drafter.h"
#include "runtime/step_costs.h"
#include "store/replies.h"

namespace kvgraft::runtime {

/// Guesses the next tokens of one reply from where its latest ones stood before, in the context and
/// in earlier replies.
///
/// It drafts a token only while the chance of keeping it outweighs the time that it adds to the
/// step. That chance grows with the match, so a draft grows while it is accepted. It also scores
/// the guess that it held back, and so learns at no cost how far to trust matches in this reply.
/// Where a draft model promises more than the matches do, it asks that instead.
class Drafter {
 public:
  void use(ModelDrafter model) { model_.emplace(std::move(model)); }
  void use(store::ReplyTokens earlier) { earlier_ = std::move(earlier); }

  /// Call this whenever `tokens`, the prompt and the reply so far, has grown by one.
  void observe(std::span<const Token> tokens);

  /// Up to `most` tokens that are likely to follow.
  std::vector<Token> draft(std::span<const Token> tokens, size_t most);

  StepCosts& costs() { return costs_; }

 private:
  struct Guess {
    Token token;
    double chance;
  };

  store::ReplyTokens earlier_;
  std::vector<Guess> guesses_;  ///< Of the last `draft`, as far as they are still to be scored.
  double trust_ = 1;            ///< A factor on the odds of a match.
  StepCosts costs_;
  std::optional<ModelDrafter> model_;
};

}  // namespace kvgraft::runtime
