#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "engine/cache.h"
#include "engine/engine.h"
#include "runtime/job.h"
#include "runtime/slots.h"
#include "store/block_store.h"

namespace kvgraft::runtime {

/// The rows `[header.start, header.end())` of a slot, and `snapshot`, as a block.
/// Without `with_sliding`, the planes of sliding layers stay empty.
store::Block block_from_slot(const engine::Cache& cache, int slot, store::BlockHeader header,
                             ByteView snapshot, bool with_sliding = true);

/// One request's chain of blocks: those that the store has, and those that the request adds.
/// It works on the caller's thread, and keeps the blocks that it found from being evicted.
class Chain {
 public:
  /// Finds the longest stored prefix of the request's prompt. The arguments must outlive it.
  Chain(store::BlockStore& store, engine::Engine& engine, int slot, const store::Scope& scope,
        const Request& request, const Plan& plan, store::Moment begun);

  size_t found() const { return match_.tokens; }
  /// How many tokens `restore` read, and how many of them from memory.
  size_t restored() const { return restored_; }
  size_t restored_hot() const { return match_.hot_tokens; }
  std::optional<size_t> diverged_at() const { return match_.diverged_at; }

  /// Fills the slot from the store, beyond the first `in_place` rows of what it `held`.
  Graft restore(Holding held, size_t in_place);

  /// Stores the slot's rows from the chain's end to the block's. `tokens` start at position 0.
  void append(std::span<const Token> tokens, BlockReady ready);

  /// Completes `held`, the slot's tokens, after a job that wrote rows up to position `written`.
  void leave(Holding& held, size_t written);

 private:
  bool read(size_t in_place, std::vector<std::byte>& snapshot);
  void find_end();

  store::BlockStore& store_;
  engine::Cache& cache_;
  const engine::Vocabulary& vocabulary_;
  int slot_;
  const std::optional<Owner>& owner_;
  size_t most_captured_;
  const Plan& plan_;
  store::Scope scope_;
  store::Moment begun_;
  store::Match match_;
  store::BlockId last_{};
  size_t end_ = 0;
  size_t restored_ = 0;
  size_t oldest_sliding_ = 0;        ///< The first token whose sliding rows came into the slot.
  std::vector<std::byte> snapshot_;  ///< At `snapshot_end_`.
  size_t snapshot_end_ = 0;
};

}  // namespace kvgraft::runtime
