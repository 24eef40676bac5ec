#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "runtime/step_costs.h"

namespace kvgraft::runtime {

/// Loads the model at `path` to draft for `target`, with a slot for each of the target's. Throws
/// InvalidInput if it has another vocabulary, or state that cannot take back a token.
std::unique_ptr<engine::Engine> load_draft_model(const std::filesystem::path& path,
                                                 const engine::Engine& target, ModelOptions options,
                                                 kernels::ThreadPool& pool);

/// Guesses the next tokens of one reply with a smaller model.
///
/// It learns how often guesses of each confidence are right, goes on guessing only while that pays,
/// and rests for longer and longer while its drafts cost more time than they save. The small model
/// reads only the end of a long text, so a grafted prompt is not computed again for it.
class ModelDrafter {
 public:
  /// Uses `slot` of `model`, which must outlive it.
  ModelDrafter(engine::Engine& model, int slot, size_t target_vocabulary);

  /// Call this for each token of the reply.
  void observe(Token token);

  /// The chance that its first guess is right, less what that guess costs.
  double worth(const StepCosts& costs) const { return chance_ - guess_cost(costs); }

  /// Up to `most` tokens that are likely to follow `tokens`.
  std::vector<Token> draft(std::span<const Token> tokens, size_t most, const StepCosts& costs);

 private:
  static constexpr size_t kLevels = 5;

  struct Guess {
    Token token = 0;
    size_t level = 0;  ///< Of confidence: the token's probability, in fifths.
  };

  double guess_cost(const StepCosts& costs) const;
  void settle(const StepCosts& costs);
  std::vector<Token> excerpt_of(std::span<const Token> tokens);
  Guess guess_after(std::span<const Token> text);

  engine::Engine& model_;
  const int slot_;
  const size_t vocabulary_;  ///< The tokens that both models have.
  std::vector<Token> held_;  ///< In the slot.
  size_t skipped_ = 0;       ///< Tokens after the text's first that the small model does not read.
  size_t replied_ = 0;

  std::array<double, kLevels> chance_at_ = {0.2, 0.4, 0.6, 0.8, 0.95};
  double chance_ = 0.7;
  double guess_ms_ = 0;

  // The last attempt.
  std::vector<Guess> guesses_;
  size_t drafted_ = 0;
  size_t judged_ = 0;
  size_t right_ = 0;

  double gain_ = 0.5;  ///< Steps that an attempt has lately saved, net of its cost.
  size_t rest_ = 0;
  size_t rests_until_ = 0;  ///< A value of `replied_`.
};

}  // namespace kvgraft::runtime
