#include "runtime/chain.h"

#include <algorithm>
#include <utility>

namespace kvgraft::runtime {

store::Block block_from_slot(const engine::Cache& cache, int slot, store::BlockHeader header,
                             ByteView snapshot, bool with_sliding) {
  header.row_sizes = cache.row_sizes();
  for (size_t plane = 0; plane < header.row_sizes.size(); ++plane) {
    if (cache.slides(plane) && !with_sliding) header.row_sizes[plane] = 0;
  }
  header.snapshot_size = snapshot.size();
  store::Block block(std::move(header));
  for (size_t plane = 0; plane < cache.row_sizes().size(); ++plane) {
    cache.read_rows(slot, plane, block.header().start, block.plane(plane));
  }
  std::ranges::copy(snapshot, block.snapshot().begin());
  return block;
}

Chain::Chain(store::BlockStore& store, engine::Engine& engine, int slot, const store::Scope& scope,
             const Request& request, const Plan& plan, store::Moment begun)
    : store_(store),
      cache_(engine.cache()),
      vocabulary_(engine.vocabulary()),
      slot_(slot),
      owner_(request.owner),
      most_captured_(request.most_captured),
      plan_(plan),
      scope_(scope),
      begun_(begun) {
  store::Query query{.scope = scope,
                     .tokens = request.prompt.tokens,
                     .limit = plan.most_grafted,
                     .needs_snapshot = plan.recurrent,
                     .begun = begun};
  query.window = cache_.window();
  for (size_t plane = 0; plane < cache_.row_sizes().size(); ++plane)
    query.sliding.push_back(cache_.slides(plane));
  if (plan.pinned) query.cuts = plan.cuts;
  match_ = store_.find(query);
  if (owner_) store_.own(match_, *owner_);
}

Graft Chain::restore(Holding held, size_t in_place) {
  Graft graft;
  // Rows alone resume most models. A recurrent one also needs its state at a stored block's end.
  size_t resumable = plan_.recurrent ? 0 : in_place;
  if (plan_.recurrent && held.snapshot_end == in_place && match_.tokens == in_place) {
    graft.snapshot = std::move(held.snapshot);
    resumable = in_place;
  }
  oldest_sliding_ = in_place > 0 ? held.oldest_sliding : 0;
  while (match_.tokens > resumable && !read(std::min(in_place, match_.tokens), graft.snapshot)) {
    // The rows of a failed read have overwritten older ones in the rings.
    if (cache_.window() > 0) resumable = in_place = oldest_sliding_ = 0;
  }
  find_end();
  graft.tokens = std::max(match_.tokens, resumable);
  graft.stored = end_;
  return graft;
}

bool Chain::read(size_t in_place, std::vector<std::byte>& snapshot) {
  const size_t last = match_.tokens;
  // Sliding layers need the window, and the start of the block that the graft may end in.
  const size_t needed = std::clamp(match_.parent_end, cache_.oldest_in_ring(last),
                                   last - std::min({last, cache_.window(), cache_.ring()}));
  const bool joins = cache_.window() == 0 || (oldest_sliding_ <= needed && needed <= in_place);

  std::vector<store::PlaneTarget> targets;
  std::vector<Buffer> staged;  // Rows on their way to a GPU.
  for (const size_t row_size : cache_.row_sizes()) {
    const size_t first = cache_.slides(targets.size()) && !joins ? needed : in_place;
    auto rows = cache_.rows_in_place(slot_, targets.size(), first, last);
    if (!rows) rows = engine::Cache::Rows{staged.emplace_back((last - first) * row_size).bytes()};
    targets.push_back(
        {.row_size = row_size, .first = first, .rows = rows->front(), .wrapped = rows->back()});
  }
  if (!store_.read(match_, targets, snapshot)) return false;
  for (size_t plane = 0; plane < staged.size(); ++plane) {
    cache_.write_rows(slot_, plane, targets[plane].first, staged[plane].bytes());
  }
  oldest_sliding_ = std::max(joins ? oldest_sliding_ : needed, cache_.oldest_in_ring(last));
  restored_ = last - in_place;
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

void Chain::append(std::span<const Token> tokens, BlockReady ready) {
  snapshot_ = std::move(ready.snapshot);
  snapshot_end_ = ready.end;
  if (ready.end > most_captured_) return;
  // If this throws the chain ends here, so that no later block takes in these tokens too.
  const size_t most_captured = std::exchange(most_captured_, 0);
  const std::span<const Token> added = tokens.subspan(end_, ready.end - end_);
  store::BlockHeader header{
      .scope = scope_, .parent = last_, .start = end_, .tokens = {added.begin(), added.end()}};
  store::Block block =
      block_from_slot(cache_, slot_, std::move(header), snapshot_, end_ >= oldest_sliding_);
  block.begun = begun_;
  const bool owned = owner_ && ready.end <= owner_->tokens;
  if (!owned) {
    block.text.emplace();
    for (const Token token : added) *block.text += vocabulary_.piece(token, true);
  }
  last_ = store_.put(std::move(block), owned ? owner_->id : "");
  end_ = ready.end;
  most_captured_ = most_captured;
}

void Chain::leave(Holding& held, size_t written) {
  held.window = cache_.window();
  held.oldest_sliding = std::max(oldest_sliding_, cache_.oldest_in_ring(written));
  held.snapshot = std::move(snapshot_);
  held.snapshot_end = snapshot_end_;
}

}  // namespace kvgraft::runtime
