#pragma once

#include <optional>
#include <span>
#include <vector>

#include "store/disk.h"
#include "store/hot_tier.h"
#include "store/match.h"

namespace kvgraft::store {

struct Damage {
  size_t link = 0;  ///< Its index in the chain.
  Error error;
};

/// Copies the state of `match` into the targets, verified and on several threads. Returns the
/// first block of the chain that could not be used, if any.
std::optional<Damage> restore(Match& match, std::span<const PlaneTarget> planes,
                              std::vector<std::byte>& snapshot, const Paths& paths, HotTier& hot);

}  // namespace kvgraft::store
