#include "upkeep/audit.h"

#include <algorithm>
#include <random>
#include <ranges>
#include <set>

#include "base/cancel.h"
#include "base/progress.h"
#include "kvgraft/error.h"

namespace kvgraft::knowledge {
namespace {

using store::Block;
using store::BlockHeader;
using store::BlockId;

/// The seed is secret, so that a forger cannot tell which blocks will be looked at.
std::set<BlockId> draw_with_ancestors(const Headers& blocks, size_t count) {
  std::vector<BlockId> drawn;
  std::ranges::sample(std::views::keys(blocks), std::back_inserter(drawn),
                      static_cast<ptrdiff_t>(std::min(count, blocks.size())),
                      std::mt19937(std::random_device()()));
  std::set<BlockId> chosen;
  for (BlockId id : drawn) {
    while (blocks.contains(id) && chosen.insert(id).second) id = blocks.at(id).parent;
  }
  return chosen;
}

enum class Truth { True, False, BeyondContext };

Truth truth_of(const Block& stored, runtime::Recomputer& recomputer,
               std::span<const BlockHeader> chain) {
  try {
    const Block truth = recomputer.recompute(chain);
    if (stored.parts() != truth.parts()) return Truth::False;
    for (size_t i = 0; i < stored.parts(); ++i) {
      const ByteView part = stored.plane(i);  // Empty if the block was thinned.
      if (!part.empty() && text_of(part) != text_of(truth.plane(i))) return Truth::False;
    }
    return Truth::True;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::ContextOverflow) return Truth::BeyondContext;
    if (error.kind() != ErrorKind::InvalidInput) throw;
    return Truth::False;  // It has a token that the model lacks.
  }
}

}  // namespace

Digest model_of(const runtime::Recomputer& recomputer) {
  return store::Scope::of(recomputer.identity(), "").model;
}

Audit audit(runtime::Recomputer& recomputer, const Headers& blocks, size_t count,
            const std::function<std::optional<Block>(const BlockId&)>& read,
            const std::stop_token& cancel) {
  const std::set<BlockId> chosen = draw_with_ancestors(blocks, count);
  std::multimap<BlockId, BlockId> children;
  std::vector<BlockId> open;
  for (const BlockId& id : chosen) {
    children.emplace(blocks.at(id).parent, id);
    if (blocks.at(id).start == 0) open.push_back(id);
  }

  // Depth first, so that a prefix is computed once for all that share it.
  Audit result;
  Progress progress("recomputing state", chosen.size());
  std::vector<BlockHeader> chain;
  while (!open.empty()) {
    throw_if_cancelled(cancel);
    const BlockId id = open.back();
    open.pop_back();
    const std::optional<Block> stored = read(id);
    if (!stored) continue;
    while (!chain.empty() && chain.back().end() > stored->header().start) chain.pop_back();
    chain.push_back(stored->header());
    const Truth truth = truth_of(*stored, recomputer, chain);
    if (truth != Truth::False) {
      const auto [first, last] = children.equal_range(id);
      for (auto child = first; child != last; ++child) open.push_back(child->second);
    } else {
      result.false_blocks.push_back(id);
    }
    if (truth == Truth::BeyondContext) {
      result.beyond_context.push_back(id);
    } else {
      ++result.recomputed;
    }
    progress.advance();
  }
  return result;
}

}  // namespace kvgraft::knowledge
