#pragma once

#include <functional>
#include <span>
#include <vector>

#include "store/catalog.h"
#include "store/match.h"

namespace kvgraft::store {

/// Given a parent, its end and the query's tokens from there to the next multiple of kBlockTokens:
/// the children that agree wholly with those tokens, and the others that agree furthest.
using Children = std::function<std::vector<Link>(const BlockId&, size_t, std::span<const Token>)>;

/// The longest usable prefix in any tree of blocks. Every wholly agreeing child is followed, for a
/// short one may have descendants that reach further than a long one's.
Match longest_prefix(const Query& query, const Children& children);

/// The same in a catalog, at a few index probes a block however many siblings it has.
Match longest_prefix(const Query& query, Catalog& catalog);

/// Cuts `match` back to what its first `links` blocks can give.
void shorten(Match& match, size_t links);

}  // namespace kvgraft::store
