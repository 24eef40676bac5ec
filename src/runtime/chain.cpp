#include "runtime/chain.h"

#include <algorithm>
#include <utility>

namespace kvgraft::runtime {

store::Block block_from_slot(const engine::Cache& cache, int slot, store::BlockHeader header,
                             ByteView snapshot) {
  header.row_sizes = cache.row_sizes();
  header.snapshot_size = snapshot.size();
  store::Block block(std::move(header));
  for (size_t plane = 0; plane < cache.row_sizes().size(); ++plane) {
    cache.read_rows(slot, plane, block.header().start, block.plane(plane));
  }
  std::ranges::copy(snapshot, block.snapshot().begin());
  return block;
}

Chain::Chain(store::BlockStore& store, engine::Cache& cache, int slot, const store::Scope& scope,
             const Request& request, const Plan& plan)
    : store_(store),
      cache_(cache),
      slot_(slot),
      owner_(request.owner),
      most_captured_(request.most_captured),
      plan_(plan),
      scope_(scope) {
  store::Query query{.scope = scope,
                     .tokens = request.prompt.tokens,
                     .limit = plan.most_grafted,
                     .needs_snapshot = plan.recurrent};
  if (plan.pinned) query.cuts = plan.cuts;
  match_ = store_.find(query);
  if (owner_) store_.own(match_, *owner_);
}

Graft Chain::restore(size_t in_place) {
  Graft graft;
  // Rows alone resume most models. Recurrent state always comes from the store.
  const size_t resumable = plan_.recurrent ? 0 : in_place;
  while (match_.tokens > resumable && !read(std::min(in_place, match_.tokens), graft.snapshot)) {
  }
  find_end();
  graft.tokens = std::max(match_.tokens, resumable);
  graft.stored = end_;
  return graft;
}

bool Chain::read(size_t first, std::vector<std::byte>& snapshot) {
  const size_t last = match_.tokens;
  std::vector<store::PlaneTarget> targets;
  std::vector<Buffer> staged;  // Rows on their way to a GPU.
  for (const size_t row_size : cache_.row_sizes()) {
    auto rows = cache_.rows_in_place(slot_, targets.size(), first, last);
    if (!rows) rows = staged.emplace_back((last - first) * row_size).bytes();
    targets.push_back({.row_size = row_size, .first = first, .rows = *rows});
  }
  if (!store_.read(match_, targets, snapshot)) return false;
  for (size_t plane = 0; plane < staged.size(); ++plane) {
    cache_.write_rows(slot_, plane, first, staged[plane].bytes());
  }
  restored_ = last - first;
  return true;
}

// Blocks that agree with the prompt beyond a recurrent graft lack the snapshots that this prompt
// needs, so its own blocks branch off at the graft.
void Chain::find_end() {
  if (!plan_.recurrent) {
    last_ = match_.parent;
    end_ = match_.parent_end;
    return;
  }
  const auto link = std::ranges::find(match_.chain, match_.tokens, &store::Link::end);
  last_ = link == match_.chain.end() ? scope_.root() : link->id;
  end_ = match_.tokens;
}

void Chain::append(std::span<const Token> tokens, const BlockReady& ready) {
  if (ready.end > most_captured_) return;
  // If this throws the chain ends here, so that no later block takes in these tokens too.
  const size_t most_captured = std::exchange(most_captured_, 0);
  const std::span<const Token> added = tokens.subspan(end_, ready.end - end_);
  store::BlockHeader header{
      .scope = scope_, .parent = last_, .start = end_, .tokens = {added.begin(), added.end()}};
  const bool owned = owner_ && end_ < owner_->tokens;
  last_ = store_.put(block_from_slot(cache_, slot_, std::move(header), ready.snapshot),
                     owned ? owner_->id : "");
  end_ = ready.end;
  most_captured_ = most_captured;
}

}  // namespace kvgraft::runtime
