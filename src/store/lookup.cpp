#include "store/lookup.h"

#include <algorithm>
#include <utility>

namespace kvgraft::store {
namespace {

constexpr size_t kRoot = 0;

/// A block that the search has reached, and the index of the node that led to it.
struct Node {
  Link link;
  size_t previous = kRoot;
};

bool is_whole(const Link& link) { return link.agrees_to == link.end; }

bool fits_cuts(const Query& query, const Link& link) {
  if (!query.cuts) return true;
  const auto cut = std::ranges::upper_bound(*query.cuts, link.start);
  return cut != query.cuts->end() && *cut == link.end;
}

/// Tokens that a graft ending in `link` gives, and then tokens that need not be written again.
std::pair<size_t, size_t> worth(const Query& query, const Link& link) {
  if (query.ends_anywhere()) {
    return {std::min(link.agrees_to, query.limit), is_whole(link) ? link.end : link.start};
  }
  const bool usable =
      is_whole(link) && link.end <= query.limit && (link.has_snapshot || !query.needs_snapshot);
  return usable ? std::pair(link.end, link.end) : std::pair<size_t, size_t>();
}

void set_parent(Match& match) {
  const auto last = std::find_if(match.chain.rbegin(), match.chain.rend(), is_whole);
  match.parent = last == match.chain.rend() ? match.scope.root() : last->id;
  match.parent_end = last == match.chain.rend() ? 0 : last->end;
}

/// In sorted order, the children that share most with `window` are its two neighbours. Any shorter
/// child that agrees wholly comes before what the earlier neighbour shares, so ask again for that.
std::vector<Link> children_in(Catalog& catalog, const BlockId& parent, size_t start,
                              std::span<const Token> window) {
  std::vector<Link> links;
  const auto add = [&](const BlockRecord& child) {
    const size_t shared = std::ranges::mismatch(window, child.tokens).in1 - window.begin();
    links.push_back(
        {child.id, start, start + child.tokens.size(), start + shared, child.has_snapshot});
    return shared;
  };
  if (const auto child = catalog.child_after(parent, window)) add(*child);
  for (size_t length = window.size(); length > 0;) {
    const auto child = catalog.child_before(parent, window.first(length));
    if (!child) break;
    const size_t shared = add(*child);
    length = std::min(length - 1, shared == child->tokens.size() ? shared - 1 : shared);
  }
  return links;
}

}  // namespace

Match longest_prefix(const Query& query, const Children& children) {
  const size_t size = query.tokens.size();
  std::vector<Node> nodes{{.link = {.id = query.scope.root()}}};
  size_t best = kRoot;
  size_t furthest = 0;
  std::optional<size_t> parted;

  for (std::vector<size_t> open{kRoot}; !open.empty();) {
    const size_t index = open.back();
    open.pop_back();
    const Link from = nodes[index].link;
    if (from.end == size) continue;
    const size_t length = std::min(block_limit(from.end), size) - from.end;
    for (const Link& link : children(from.id, from.end, query.tokens.subspan(from.end, length))) {
      furthest = std::max(furthest, link.agrees_to);
      if (!is_whole(link) && link.agrees_to < size) {
        parted = std::max(parted.value_or(0), link.agrees_to);
      }
      if (!fits_cuts(query, link)) continue;
      nodes.push_back({link, index});
      if (worth(query, link) > worth(query, nodes[best].link)) best = nodes.size() - 1;
      if (is_whole(link)) open.push_back(nodes.size() - 1);
    }
  }

  Match match{.tokens = worth(query, nodes[best].link).first,
              .diverged_at = parted == furthest ? parted : std::nullopt,
              .scope = query.scope,
              .needs_snapshot = query.needs_snapshot};
  for (size_t i = best; i != kRoot; i = nodes[i].previous) match.chain.push_back(nodes[i].link);
  std::ranges::reverse(match.chain);
  set_parent(match);
  return match;
}

Match longest_prefix(const Query& query, Catalog& catalog) {
  const sqlite::Transaction snapshot(catalog.database(), sqlite::Transaction::Mode::Read);
  return longest_prefix(query, std::bind_front(children_in, std::ref(catalog)));
}

void shorten(Match& match, size_t links) {
  match.chain.resize(links);
  while (match.needs_snapshot && !match.chain.empty() && !match.chain.back().has_snapshot) {
    match.chain.pop_back();
  }
  set_parent(match);
  match.tokens = std::min(match.tokens, match.parent_end);
}

}  // namespace kvgraft::store
