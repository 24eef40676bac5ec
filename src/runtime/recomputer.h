#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kvgraft/options.h"
#include "store/block.h"

namespace kvgraft::engine {
class Engine;
}

namespace kvgraft::runtime {

/// Computes blocks from their tokens alone, trusting no stored state: the means of an audit.
/// Not thread-safe.
class Recomputer {
 public:
  /// Loads the model, pulling it first if need be.
  explicit Recomputer(const ModelOptions& options);
  ~Recomputer();

  /// As `ModelInfo::identity`. A block is this model's if its `scope.model` is that of
  /// `Scope::of(identity(), "")`.
  const std::string& identity() const { return identity_; }

  /// The block that the last of `chain` should be, with the row sizes and the snapshot that this
  /// model gives. `chain` runs from position 0, each header the child of the one before. A chain
  /// that extends the previous one costs only its new tokens.
  ///
  /// Throws ContextOverflow if it is longer than the context, and InvalidInput for a token that
  /// the model does not have.
  store::Block recompute(std::span<const store::BlockHeader> chain);

 private:
  std::unique_ptr<engine::Engine> engine_;
  std::string identity_;
  std::vector<store::BlockId> computed_;  ///< The chain that lies in the slot.
};

}  // namespace kvgraft::runtime
