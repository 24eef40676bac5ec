#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/attention.h"

/// What the two ways to compute attention share. Both give the same bytes.
namespace kvgraft::kernels {

/// Keys in a chunk. This is part of the arithmetic; all other sizes only affect speed.
inline constexpr size_t kChunk = 128;

/// With a key in each lane. It suits a few tokens, which must keep pace with memory.
void attend_across_keys(ThreadPool& pool, const Attention& attention);
/// With a query in each lane. It suits many tokens, which must keep the multipliers busy.
void attend_across_queries(ThreadPool& pool, const Attention& attention);

inline Window operator&(Window a, Window b) {
  const size_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

inline Window operator|(Window a, Window b) {
  if (a.empty()) return b;
  return b.empty() ? a : Window{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

inline Window chunks_of(Window window) {
  return {window.begin / kChunk, (window.end + kChunk - 1) / kChunk};
}

/// The part of `window` that lies in a chunk, counted from the chunk's first position.
inline Window within_chunk(Window window, size_t chunk) {
  const size_t origin = chunk * kChunk;
  const Window part = window & Window{origin, origin + kChunk};
  return part.empty() ? Window{} : Window{part.begin - origin, part.end - origin};
}

/// The queries of one stream that share a key head, as rows: [token][head of the group].
struct QueryRows {
  size_t group() const { return a.heads / a.kv_heads; }
  size_t count() const { return a.tokens * group(); }
  size_t head(size_t row) const { return kv_head * group() + row % group(); }
  Window window(size_t row) const { return a.windows[stream * a.tokens + row / group()]; }
  const float* query(size_t row) const { return a.queries.at(stream, row / group(), head(row)); }
  float* output(size_t row) const { return a.output.at(stream, row / group(), head(row)); }
  /// What a query is multiplied by.
  float scale() const { return a.soft_cap != 0 ? a.scale / a.soft_cap : a.scale; }

  /// The key or the value at a position.
  const Half* cached(const Heads<const Half>& plane, size_t position) const {
    return plane.at(stream, a.ring > 0 ? position % a.ring : position, kv_head);
  }

  const Attention& a;
  size_t stream;
  size_t kv_head;
};

}  // namespace kvgraft::kernels
