#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <vector>

#include "runtime/recomputer.h"
#include "store/block.h"

namespace kvgraft::knowledge {

using Headers = std::map<store::BlockId, store::BlockHeader>;

/// The model of `recomputer`, as a Scope has it.
Digest model_of(const runtime::Recomputer& recomputer);

struct Audit {
  size_t recomputed = 0;
  std::vector<store::BlockId> false_blocks;    ///< Their descendants were not looked at.
  std::vector<store::BlockId> beyond_context;  ///< Drawn, but they could not be computed.
};

/// Draws `count` of `blocks` at random, computes them and their ancestors from their tokens, and
/// compares the bytes with what `read` gives. A block that `read` no longer has is passed over. Of
/// the headers, only `parent` and `start` are used.
Audit audit(runtime::Recomputer& recomputer, const Headers& blocks, size_t count,
            const std::function<std::optional<store::Block>(const store::BlockId&)>& read,
            const std::stop_token& cancel);

}  // namespace kvgraft::knowledge
