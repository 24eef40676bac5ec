#pragma once

#include <cstddef>
#include <vector>

#include "kvgraft/completion.h"

namespace kvgraft::engine {
class Engine;
}

namespace kvgraft::runtime {

/// The rules of one request: where its state may be cut, and how much may be grafted and generated.
struct Plan {
  /// Throws InvalidInput or ContextOverflow for a prompt that the model cannot take.
  Plan(const Request& request, const engine::Engine& engine);

  /// The first position after `position` at which a block ends.
  size_t next_cut(size_t position) const;
  bool can_draft() const { return !pinned && !recurrent; }

  /// State depends on the chunks that made it, so each block is one chunk of the prompt.
  bool pinned = false;
  /// State can resume only where a snapshot was taken, and cannot take back a token.
  bool recurrent = false;
  bool use_cache = false;

  size_t prompt_tokens = 0;
  size_t most_grafted = 0;
  size_t most_generated = 0;
  size_t most_drafted = 0;

  /// Ascending ends of the blocks within the prompt.
  std::vector<size_t> cuts;
};

}  // namespace kvgraft::runtime
