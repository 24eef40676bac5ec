// A task is a band of queries that share a key head, with all their chunks. Each query has a lane
// of its own from its scores to its output, so no maximum, sum or merge runs across lanes.

#include <array>
#include <numeric>
#include <span>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_across_queries.cpp"
#include <hwy/foreach_target.h>

#include "kernels/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {
namespace {

/// A tile's sums fill the registers: this many keys, or values of a head, times up to so many
/// vectors of queries.
constexpr size_t kTile = HWY_TARGET == HWY_AVX2 ? 4 : 8;
constexpr size_t kMostVectors = 3;
/// The queries that share one widening of a chunk.
constexpr size_t kBandRows = 384;

/// A chunk's keys or values as floats: [run of a head][key][kRun], which both products read in
/// order. The padding keeps the runs out of each other's cache sets.
constexpr size_t kRun = 8;
constexpr size_t kRunStride = (kChunk + 2) * kRun;

constexpr size_t kLineFloats = Lookahead::kLine / sizeof(float);

Window whole_tiles(Window keys) { return {keys.begin / kTile * kTile, round_up(keys.end, kTile)}; }

void widen(const Plane& plane, const QueryRows& rows, size_t chunk, Window used, float* to) {
  const hn::CappedTag<float, kRun> d;
  const hn::Rebind<Float16, decltype(d)> dh;
  const Strided<const Float16> from =
      plane.read(rows, chunk * kChunk + used.begin, used.size(), kRun);
  const Window tiles = whole_tiles(used);
  const size_t size = plane.size;
  for (size_t key = tiles.begin; key < tiles.end; ++key) {
    const bool is_used = used.begin <= key && key < used.end;
    const Float16* halves = from[is_used ? key - used.begin : 0];  // The others are masked.
    float* run = to + key * kRun;
#pragma GCC unroll 4
    for (size_t first = 0; first < size; first += kRun, run += kRunStride) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kRun; i += hn::MaxLanes(d)) {
        hn::Store(hn::PromoteTo(d, hn::LoadU(dh, halves + first + i)), d, run + i);
      }
    }
  }
}

/// sums[i][v] += factors[i * kStride] * vectors[v]
template <size_t kVectors, size_t kStride>
HWY_INLINE void add_products(const float* factors, const VF* vectors, VF* sums) {
  VF loaded[kVectors];
#pragma GCC unroll 3
  for (size_t v = 0; v < kVectors; ++v) loaded[v] = vectors[v];
#pragma GCC unroll 24
  for (size_t i = 0; i < kTile * kVectors; ++i) {
    sums[i] = fma(splat(factors[i / kVectors * kStride]), loaded[i % kVectors], sums[i]);
  }
}

/// Some rows of a band, one in each lane. Its arrays have `vectors` vectors for each index.
struct Strip {
  size_t first_row;
  size_t rows;
  size_t vectors;
  Window some_see;
  Window all_see;
  VF* queries;  ///< By the value of a key; scaled.
  VF* sums;     ///< By the value of an output.
  VF top[kMostVectors];
  VF total[kMostVectors];
};

/// A band's current chunk.
struct Chunk {
  const QueryRows& rows;
  size_t index;
  const float* keys;
  const float* values;
  VF* scores;       ///< [kChunk][vector of a strip]
  Lookahead ahead;  ///< Of the next chunk.
};

/// Also raises `tops` to the highest of each lane's scores.
template <size_t kVectors>
HWY_NOINLINE void score(Chunk& chunk, const Strip& strip, Window tiles, VF* tops) {
  const size_t runs = (chunk.rows.a.key_size + kRun - 1) / kRun;
  Lookahead::Walk walk(chunk.ahead);
  for (size_t key = tiles.begin; key < tiles.end; key += kTile) {
    VF sums[kTile * kVectors];
#pragma GCC unroll 24
    for (VF& sum : sums) sum = hn::Zero(df);
    const float* keys = chunk.keys + key * kRun;
    const VF* queries = strip.queries;
    VF* scores = chunk.scores + key * kVectors;
    for (size_t run = 0; run < runs; ++run, keys += kRunStride) {
      for (size_t i = 0; i < kTile; i += 4) walk.step<2>();  // Twice the bytes of this run.
#pragma GCC unroll 2
      for (size_t i = 0; i < kRun; ++i, queries += kVectors) {
        add_products<kVectors, kRun>(keys + i, queries, sums);
      }
    }
#pragma GCC unroll 24
    for (size_t i = 0; i < kTile * kVectors; ++i) scores[i] = sums[i];
#pragma GCC unroll 24
    for (size_t i = kVectors; i < kTile * kVectors; ++i) {
      sums[i % kVectors] = hn::Max(sums[i % kVectors], sums[i]);
    }
#pragma GCC unroll 3
    for (size_t v = 0; v < kVectors; ++v) tops[v] = hn::Max(tops[v], sums[v]);
  }
}

/// Gives each key that a row does not see a score whose weight is 0, and finds the `tops` anew.
void mask(const Chunk& chunk, const Strip& strip, Window keys, VF* tops) {
  HWY_ALIGN int32_t bounds[2][kMostVectors * kLanes] = {};
  for (size_t i = 0; i < strip.rows; ++i) {
    const Window seen = within_chunk(chunk.rows.window(strip.first_row + i), chunk.index);
    bounds[0][i] = static_cast<int32_t>(seen.begin);
    bounds[1][i] = static_cast<int32_t>(seen.end);
  }
  for (size_t v = 0; v < strip.vectors; ++v) {
    const VI begin = hn::Load(di, bounds[0] + v * kLanes);
    const VI end = hn::Load(di, bounds[1] + v * kLanes);
    VF top = splat(kNoScore);
    for (size_t key = keys.begin; key < keys.end; ++key) {
      const VI here = hn::Set(di, static_cast<int32_t>(key));
      const auto sees = hn::RebindMask(df, hn::AndNot(hn::Lt(here, begin), hn::Lt(here, end)));
      VF& score = chunk.scores[key * strip.vectors + v];
      score = hn::IfThenElse(sees, score, splat(-INFINITY));
      top = hn::Max(top, score);
    }
    tops[v] = top;
  }
}

/// Turns one vector's scores into weights, and merges their top and total into the strip's.
template <size_t kVectors>
HWY_INLINE Merge weigh(const Chunk& chunk, Strip& strip, size_t v, Window keys, VF its_top) {
  VF ways[kSumWays];
#pragma GCC unroll 16
  for (VF& way : ways) way = hn::Zero(df);
  for (size_t key = keys.begin; key < keys.end; key += kTile) {
    VF* scores = chunk.scores + key * kVectors + v;
    VF weights[kTile];
#pragma GCC unroll 8
    for (size_t i = 0; i < kTile; ++i) weights[i] = scores[i * kVectors] - its_top;
    exp_up_to_88(weights);
#pragma GCC unroll 8
    for (size_t i = 0; i < kTile; ++i) {
      scores[i * kVectors] = weights[i];
      ways[key % kSumWays + i] += weights[i];
    }
  }
  const Merge merge(strip.top[v], its_top);
  strip.top[v] = hn::Max(strip.top[v], its_top);
  strip.total[v] = merge(strip.total[v], add_ways(ways));
  return merge;
}

template <size_t kVectors>
HWY_NOINLINE void add_values(const Chunk& chunk, Strip& strip, Window keys, const Merge* merges) {
  for (size_t first = 0; first < chunk.rows.a.value_size; first += kTile) {
    VF sums[kTile * kVectors];
#pragma GCC unroll 24
    for (VF& sum : sums) sum = hn::Zero(df);
    const float* values = chunk.values + first / kRun * kRunStride + first % kRun;
#pragma GCC unroll 2
    for (size_t key = keys.begin; key < keys.end; ++key) {
      add_products<kVectors, 1>(values + key * kRun, chunk.scores + key * kVectors, sums);
    }
    VF* merged = strip.sums + first * kVectors;
#pragma GCC unroll 24
    for (size_t i = 0; i < kTile * kVectors; ++i)
      merged[i] = merges[i % kVectors](merged[i], sums[i]);
  }
}

template <size_t kVectors>
HWY_NOINLINE void add_chunk(Chunk& chunk, Strip& strip) {
  const Window keys = within_chunk(strip.some_see, chunk.index);
  if (keys.empty()) return;
  const Window tiles = whole_tiles(keys);
  VF tops[kVectors];
  for (VF& top : tops) top = splat(kNoScore);
  score<kVectors>(chunk, strip, tiles, tops);
  const float cap = chunk.rows.a.soft_cap;
  cap_scores(reinterpret_cast<float*>(chunk.scores + tiles.begin * kVectors),
             tiles.size() * kVectors * kLanes, cap);
  if (cap != 0 || within_chunk(strip.all_see, chunk.index).size() < tiles.size()) {
    mask(chunk, strip, tiles, tops);
  }
  Merge merges[kVectors];
  for (size_t v = 0; v < kVectors; ++v)
    merges[v] = weigh<kVectors>(chunk, strip, v, tiles, tops[v]);
  add_values<kVectors>(chunk, strip, keys, merges);
}

/// A strip of rows before its first chunk, in `memory`.
Strip start_strip(const QueryRows& rows, Window taken, VF* memory) {
  const size_t vectors = round_up(taken.size(), kLanes) / kLanes;
  const size_t key_vectors = round_up(rows.a.key_size, kRun) * vectors;
  Strip strip{.first_row = taken.begin,
              .rows = taken.size(),
              .vectors = vectors,
              .all_see = {0, SIZE_MAX},
              .queries = memory,
              .sums = memory + key_vectors};
  for (size_t i = 0; i < key_vectors + round_up(rows.a.value_size, kRun) * vectors; ++i) {
    memory[i] = hn::Zero(df);
  }
  for (size_t v = 0; v < kMostVectors; ++v) {
    strip.top[v] = splat(kNoScore);
    strip.total[v] = hn::Zero(df);
  }
  for (size_t row = taken.begin; row < taken.end; ++row) {
    for (size_t d = 0; d < rows.a.key_size; d += kLineFloats)
      __builtin_prefetch(rows.query(row) + d);
    strip.some_see = strip.some_see | rows.window(row);
    strip.all_see = strip.all_see & rows.window(row);
  }
  const size_t size = rows.a.key_size;
  for (size_t v = 0; v < vectors; ++v) {
    const float* queries[kLanes];  // Spare lanes repeat the last row.
    for (size_t i = 0; i < kLanes; ++i) {
      queries[i] = rows.query(std::min(taken.begin + v * kLanes + i, taken.end - 1));
    }
    for (size_t first = 0; first < size; first += kLanes) {
      VF block[kLanes];
#pragma GCC unroll 16
      for (size_t i = 0; i < kLanes; ++i)
        block[i] = hn::LoadN(df, queries[i] + first, size - first);
      transpose(block);
      for (size_t d = first; d < std::min(size, first + kLanes); ++d) {
        strip.queries[d * vectors + v] = block[d - first] * splat(rows.scale());
      }
    }
  }
  return strip;
}

void finish_strip(const QueryRows& rows, const Strip& strip) {
  const size_t size = rows.a.value_size;
  for (size_t v = 0; v < strip.vectors; ++v) {
    const size_t first_row = strip.first_row + v * kLanes;
    const size_t count = std::min(kLanes, strip.rows - v * kLanes);
    float* outputs[kLanes];
    for (size_t i = 0; i < count; ++i) outputs[i] = rows.output(first_row + i);
    for (size_t first = 0; first < size; first += kLanes) {
      VF block[kLanes];
#pragma GCC unroll 16
      for (size_t i = 0; i < kLanes; ++i) {
        block[i] = strip.sums[std::min(first + i, size - 1) * strip.vectors + v];
      }
      transpose(block);
      for (size_t i = 0; i < count; ++i) hn::StoreN(block[i], df, outputs[i] + first, size - first);
    }
    for (size_t i = 0; i < count; ++i) {
      finish_row(rows, first_row + i, hn::ExtractLane(strip.top[v], i),
                 hn::ExtractLane(strip.total[v], i));
    }
  }
}

void attend_band(const QueryRows& rows, Window band) {
  static constexpr std::array kAdders = {add_chunk<1>, add_chunk<2>, add_chunk<3>};
  constexpr size_t kStripRows = kMostVectors * kLanes;
  const Plane keys = Plane::keys_of(rows.a);
  const Plane values = Plane::values_of(rows.a);
  const size_t key_runs = round_up(keys.size, kRun) / kRun;
  const size_t runs = key_runs + round_up(values.size, kRun) / kRun;
  const size_t count = round_up(band.size(), kStripRows) / kStripRows;

  thread_local Scratch for_strips, for_vectors, for_chunk;
  const std::span strips(for_strips.reserve<Strip>(count), count);
  VF* scores = for_vectors.reserve<VF>((kChunk + count * runs * kRun) * kMostVectors);
  Window seen;
  for (size_t i = 0; i < count; ++i) {
    const size_t first = band.begin + i * kStripRows;
    strips[i] = start_strip(rows, band & Window{first, first + kStripRows},
                            scores + (kChunk + i * runs * kRun) * kMostVectors);
    seen = seen | strips[i].some_see;
  }

  auto* wide_keys = for_chunk.reserve<float>(runs * kRunStride);
  float* wide_values = wide_keys + key_runs * kRunStride;
  for (size_t index = chunks_of(seen).begin; index < chunks_of(seen).end; ++index) {
    widen(keys, rows, index, within_chunk(seen, index), wide_keys);
    widen(values, rows, index, within_chunk(seen, index), wide_values);
    const Window next = seen & Window{(index + 1) * kChunk, (index + 2) * kChunk};
    const Lookahead next_values = values.fetch(rows, 1, next);
    Chunk chunk{rows,        index,  wide_keys,
                wide_values, scores, keys.fetch(rows, 1, next, &next_values)};
    for (Strip& strip : strips) {
      const bool is_last = index + 1 == chunks_of(strip.some_see).end;
      for (size_t i = 0; is_last && i < strip.rows; ++i) {
        const float* out = rows.output(strip.first_row + i);
        for (size_t d = 0; d < values.size; d += kLineFloats) fetch_for_writing(out + d);
      }
      kAdders[strip.vectors - 1](chunk, strip);
    }
  }
  for (const Strip& strip : strips) finish_strip(rows, strip);
}

}  // namespace

void attend_across_queries(ThreadPool& pool, const Attention& a) {
  const size_t rows = QueryRows{a, 0, 0}.count();
  const size_t heads = a.streams * a.kv_heads;
  // Each band widens all its keys and values, so there are only as many as keep the threads even.
  const size_t even = pool.size() / std::gcd(heads, pool.size());
  const size_t wanted =
      round_up(round_up(rows, kBandRows) / kBandRows, heads < 8 * pool.size() ? even : 1);
  const size_t band_rows = round_up(round_up(rows, wanted) / wanted, kLanes);
  const size_t bands = round_up(rows, band_rows) / band_rows;
  pool.run(heads * bands, [&](size_t task) HWY_ATTR {
    // By token, as the products before and after are dealt out.
    const size_t first = task / heads * band_rows;
    const size_t head = task % heads;
    attend_band({a, head / a.kv_heads, head % a.kv_heads},
                {first, std::min(rows, first + band_rows)});
  });
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(attend_across_queries);

void attend_across_queries(ThreadPool& pool, const Attention& attention) {
  HWY_DYNAMIC_DISPATCH(attend_across_queries)(pool, attention);
}

}  // namespace kvgraft::kernels
#endif
