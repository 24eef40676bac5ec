#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "store/block.h"

namespace kvgraft::store {

/// A request for the longest stored prefix of `tokens`. By default a graft may end anywhere, even
/// inside a block that goes on differently; `needs_snapshot` and `cuts` each narrow that.
struct Query {
  Scope scope;
  std::span<const Token> tokens;
  size_t limit = std::numeric_limits<size_t>::max();  ///< Most tokens to graft.
  bool needs_snapshot = false;  ///< End only where a block with a snapshot ends.
  /// Ascending positions above 0. If given, use only whole blocks from one cut to the next.
  std::optional<std::span<const size_t>> cuts;
  /// A graft needs the rows of the `sliding` planes for this many tokens before its end; 0 for all.
  size_t window = 0;
  std::vector<bool> sliding;    ///< For each plane.
  std::optional<Moment> begun;  ///< For the blocks that are fetched from a bucket.

  bool ends_anywhere() const { return !needs_snapshot && !cuts; }
};

/// One block of a Match.
struct Link {
  BlockId id{};
  size_t start = 0;
  size_t end = 0;
  size_t agrees_to = 0;  ///< Where it parts from the query; `end` if it never does.
  Extent extent = Extent::Rows;
};

/// A stored prefix. No process evicts its blocks while it, or a copy of it, lives.
struct Match {
  size_t tokens = 0;  ///< How many can be grafted.
  std::vector<Link> chain;

  /// New blocks go on from here: the end of the last block that agrees wholly with the query. That
  /// is before `tokens` if the graft ends inside a block, and after it if `limit` cut it short.
  BlockId parent{};
  size_t parent_end = 0;

  /// Where the query left the most similar stored prompt, if that went on with another token.
  std::optional<size_t> diverged_at;

  size_t hot_tokens = 0;  ///< Positions that `BlockStore::read` took from memory, not from disk.

  Scope scope;
  bool needs_snapshot = false;
  size_t window = 0;
  std::shared_ptr<const void> pin;
};

/// Where the rows of one plane go: those of positions `first` to `Match::tokens`, side by side.
struct PlaneTarget {
  size_t row_size = 0;
  size_t first = 0;  ///< Above 0 for a sliding window, whose earlier rows are then never read.
  std::span<std::byte> rows;
  std::span<std::byte> wrapped;  ///< Takes the rows past the seam of a ring, where a block ends.
};

}  // namespace kvgraft::store
