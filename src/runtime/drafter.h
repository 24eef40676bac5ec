#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "kvgraft/completion.h"
#include "runtime/model_drafter.h"

namespace kvgraft::runtime {

/// Guesses the next tokens from where the latest ones stood before in the context.
///
/// It scores its guess at every token, whether or not that guess was computed, and so learns at no
/// cost how far to trust a match of each length in this reply. It drafts a token only while the
/// chance of keeping it outweighs the time that it adds to the step. Where a draft model
/// promises more than the match does, it asks that instead.
class Drafter {
 public:
  void use(ModelDrafter model) { model_.emplace(std::move(model)); }

  /// Call this whenever `tokens`, the prompt and the reply so far, has grown by one.
  void observe(std::span<const Token> tokens);

  /// Up to `most` tokens that are likely to follow.
  std::vector<Token> draft(std::span<const Token> tokens, size_t most);

  /// Reports the time of a step that checked `drafted` tokens. Time shapes drafts, never replies.
  void record_step(size_t drafted, double ms);

 private:
  static constexpr size_t kLongestMatch = 8;

  void find_match(std::span<const Token> tokens);
  std::vector<Token> continue_match(std::span<const Token> tokens, size_t most) const;

  size_t length_ = 0;  ///< The last `length_` tokens also stand just before `source_`.
  size_t source_ = 0;
  /// The chance that a match of each length foretells one more token.
  std::array<float, kLongestMatch + 1> chance_ = {0,     0.15F, 0.3F,  0.45F, 0.55F,
                                                  0.65F, 0.7F,  0.75F, 0.85F};
  StepCosts costs_;
  std::optional<ModelDrafter> model_;
};

}  // namespace kvgraft::runtime
