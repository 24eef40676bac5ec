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
  size_t thin_end = 0;  ///< Where the last thin block on the way here ends.
};

bool is_whole(const Link& link) { return link.agrees_to == link.end; }

bool has_window(size_t thin_end, size_t tokens, size_t window) {
  return thin_end == 0 || (window > 0 && thin_end + window <= tokens);
}

bool fits_cuts(const Query& query, const Link& link) {
  if (!query.cuts) return true;
  const auto cut = std::ranges::upper_bound(*query.cuts, link.start);
  return cut != query.cuts->end() && *cut == link.end;
}

/// Tokens that a graft ending in `node` gives, and then tokens that need not be written again.
std::pair<size_t, size_t> worth(const Query& query, const Node& node) {
  const Link& link = node.link;
  const size_t tokens = std::min(link.agrees_to, query.limit);
  const bool usable =
      query.ends_anywhere() ||
      (tokens == link.end && (link.extent == Extent::Snapshot || !query.needs_snapshot));
  if (!usable || !has_window(node.thin_end, tokens, query.window)) return {};
  return {tokens, is_whole(link) ? link.end : link.start};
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
    links.push_back({child.id, start, start + child.tokens.size(), start + shared, child.extent});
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
      nodes.push_back(
          {link, index, link.extent == Extent::Thin ? link.end : nodes[index].thin_end});
      if (worth(query, nodes.back()) > worth(query, nodes[best])) best = nodes.size() - 1;
      if (is_whole(link)) open.push_back(nodes.size() - 1);
    }
  }

  Match match{.tokens = worth(query, nodes[best]).first,
              .diverged_at = parted == furthest ? parted : std::nullopt,
              .scope = query.scope,
              .needs_snapshot = query.needs_snapshot,
              .window = query.window};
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
  std::vector<Link>& chain = match.chain;
  const auto can_resume = [&] {
    const auto thin = std::ranges::find(chain.rbegin(), chain.rend(), Extent::Thin, &Link::extent);
    const size_t tokens = std::min(match.tokens, chain.back().end);
    return (!match.needs_snapshot || chain.back().extent == Extent::Snapshot) &&
           has_window(thin == chain.rend() ? 0 : thin->end, tokens, match.window);
  };
  chain.resize(links);
  while (!chain.empty() && !can_resume()) chain.pop_back();
  set_parent(match);
  match.tokens = std::min(match.tokens, match.parent_end);
}

}  // namespace kvgraft::store
