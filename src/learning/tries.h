#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "learning/solver.h"

namespace kvgraft::knowledge {

/// With fewer tokens left than this, a draft would only be cut off.
inline constexpr size_t kUsefulTokens = 24;

/// What one solver may spend on one task.
struct Effort {
  int samples = 0;
  size_t tokens = 0;
  size_t tokens_a_try = SIZE_MAX;
  Reasoning reasoning = Reasoning::Auto;
};

/// What became of a draft.
struct Reaction {
  bool is_enough = false;
  std::string mistake;   ///< The code that failed, or else the reply.
  std::string feedback;  ///< What a correction is told of it. With none, there is no correction.
};

/// Whether the `seed`th try, which has this many tokens, thinks first.
Reasoning reasoning_for(Solver& solver, Reasoning wish, uint32_t seed, size_t tokens);

/// Has the solver try until a draft is enough or the effort is spent: once alone, and then in
/// batches. `pose` gives the task for a solver that reasons, or for one that does not. Every other
/// try corrects the one before it; a model that is shown its mistake tends to stay near it, so the
/// rest start afresh.
void keep_trying(Solver& solver, const Effort& effort, const std::function<Dialogue(bool)>& pose,
                 const std::function<Reaction(uint32_t, const Draft&)>& react,
                 const std::function<void(const Usage&)>& spend);

}  // namespace kvgraft::knowledge
