// Attention. Queries are [stream][head][token][size], keys and values [stream][head][row][size],
// and the output [stream][token][head][size].
//
// A block takes kQueries queries that share a key head, and kThreads columns of their outputs. With
// many queries it goes through all their chunks. A few would leave the device idle so: then a block
// takes one chunk, and `merge_chunks` joins what the blocks leave, in order.

#include "rounding.cl"

// A thread has kOwnInputs of the queries. Of each it scores kOwnRows positions that lie kLanes
// apart, and then sums as many columns of the values, side by side.
enum {
  kQueries = SCALE == 0 ? kFewQueries : kManyQueries,
  kOwnRows = SCALE == 0 ? 1 : 4,
  kLanes = kChunk / kOwnRows,
  kOwnInputs = kQueries * kLanes / kThreads,
  kOwnResults = kOwnInputs * kOwnRows,
  kServers = SCALE == 0 ? 16 : kThreads / kQueries,  // Threads for each query in the softmax.
  kStep = 64,  // Columns of the keys, or rows of the values, that are staged at a time.
  kFetchers = kThreads / kQueries,  // Threads that fetch each query.
  kKeyPitch = kStep / 8 + 1,
  kQueryPitch = kStep + 4,
  kWeightPitch = kQueries + 4,
};

#define TYPE F16
#include "chains.cl"

/// What multiplies the sums so far, and a chunk's sums, when the two are merged.
FUNCTION float2 merge_factors(float top, float its_top) {
  const float lower = exponential(its_top == LOWEST ? LOWEST : -fabs(its_top - top));
  return make_float2(its_top > top ? lower : 1.0f, its_top > top ? 1.0f : lower);
}

FUNCTION float merge(float sum, float its_sum, float2 factors) {
  return fused(its_sum, factors.y, sum * factors.x);
}

FUNCTION float normalise(float sum, float total) {
  return sum * (total > 0.0f ? 1.0f / total : 0.0f) + 0.0f;
}

FUNCTION int within(int i, int from, int to) { return min(max(i, from), to - 1); }

/// One chunk of one head in the cache. Rows outside [from, to) may never have been written.
struct Chunk {
  GLOBAL const ushort* rows;
  int stride, columns, from, to;
};

FUNCTION struct Chunk chunk_of(GLOBAL const ushort* cache, struct View view, int stream, int head,
                               int first_row, int from, int to) {
  const struct Chunk chunk = {cache + view.offset + stream * view.stride[3] +
                                  head * view.stride[2] + first_row * view.stride[1],
                              (int)view.stride[1], view.size[0], from, to};
  return chunk;
}

FUNCTION void prefetch_chunk(struct Chunk chunk) {
  if (THREAD < chunk.from || THREAD >= chunk.to) return;
  for (int c = 0; c < chunk.columns; c += 64) prefetch_line(chunk.rows + THREAD * chunk.stride + c);
}

/// Past an edge of the chunk the nearest value inside stands in, to be multiplied by 0. So many
/// loads can start with no branch between them.
FUNCTION GLOBAL const ushort* value_at(struct Chunk chunk, int row, int column, int count) {
  return chunk.rows +
         (within(row, chunk.from, chunk.to) * chunk.stride + min(column, chunk.columns - count));
}

/// Copies kChunk times kStep values to `tile`, from `row` and `column` on, in rows of `width`.
FUNCTION void stage_tile(struct Chunk chunk, int row, int column, int width, bool aligned,
                         IN_SHARED uint4* tile, int pitch) {
  if (!aligned) {
    UNROLL_BY(1) for (int i = THREAD; i < kChunk * kStep; i += kThreads) {
      ((IN_SHARED ushort*)(tile + i / width * pitch))[i % width] =
          *value_at(chunk, row + i / width, column + i % width, 1);
    }
    return;
  }
  uint4 fetched[kStep / 8];
  UNROLL for (int k = 0; k < kStep / 8; ++k) {
    fetched[k] = *(GLOBAL const uint4*)value_at(chunk, row + own_row(k, width / 8),
                                                column + 8 * own_column(k, width / 8), 8);
  }
  UNROLL for (int k = 0; k < kStep / 8; ++k) {
    tile[own_row(k, width / 8) * pitch + own_column(k, width / 8)] = fetched[k];
  }
}

/// What a block knows of its queries.
struct Queries {
  long starts[kQueries];
  int2 windows[kQueries];
  int heads[kQueries];  // Counted through the whole output.
  float tops[kQueries];
  float totals[kQueries];
  float2 factors[kQueries];  // For merging the latest chunk.
  float partial_tops[kServers][kQueries];
  float partial_totals[16][kQueries];
};

/// Turns the scores of the chunk at position `start` into weights, and merges its tops and totals.
FUNCTION void weigh(IN_SHARED float* weights, int start, float soft_cap,
                    IN_SHARED struct Queries* block) {
  const int query = THREAD % kQueries;
  const int server = THREAD / kQueries;
  const int2 window = block->windows[query];
  IN_SHARED float* own = weights + server * kWeightPitch + query;
  const int gap = kServers * kWeightPitch;
  float scores[kChunk / kServers];
  float top = LOWEST;
  if (server < kServers) {
    for (int k = 0; soft_cap != 0.0f && k < kChunk / kServers; ++k) {
      own[k * gap] = hyperbolic_tangent(own[k * gap]) * soft_cap;
    }
    UNROLL for (int k = 0; k < kChunk / kServers; ++k) {
      const int position = start + server + k * kServers;
      scores[k] = position >= window.x && position < window.y ? own[k * gap] : LOWEST;
      top = fmax(top, scores[k]);
    }
    block->partial_tops[server][query] = top;
  }
  SYNC();
  if (server < kServers) {
    UNROLL for (int i = 0; i < kServers; ++i) top = fmax(top, block->partial_tops[i][query]);
    const float shift = top == LOWEST ? 0.0f : top;
    UNROLL for (int lane = 0; lane < 16 / kServers; ++lane) {
      float total = 0.0f;
      UNROLL for (int k = lane; k < kChunk / kServers; k += 16 / kServers) {
        total += own[k * gap] = exponential(scores[k] - shift);
      }
      block->partial_totals[server + lane * kServers][query] = total;
    }
  }
  SYNC();
  if (server == 0) {
    const float2 factors = block->factors[query] = merge_factors(block->tops[query], top);
    const float total = add_partials(&block->partial_totals[0][query], kQueries);
    block->totals[query] = merge(block->totals[query], total, factors);
    block->tops[query] = fmax(block->tops[query], top);
  }
}

/// Takes `sums`, as [query][column], through the staged rows from `from` to `to`, eight at a time.
FUNCTION void add_values(IN_SHARED const ushort* values, IN_SHARED const float* weights, int from,
                         int to, float* sums) {
  UNROLL_BY(SCALE == 0 ? 4 : 1) for (int first = from / 8 * 8; first < to; first += 8) {
    UNROLL for (int j = 0; j < 8; ++j) {
      ALWAYS_UNROLL for (int c = 0; c < kOwnRows; ++c) {
        const float value = from_half(values[(first + j) * kThreads + c]);
        ALWAYS_UNROLL for (int q = 0; q < kOwnInputs; ++q) {
          const float weight = weights[(first + j) * kWeightPitch + q];
          sums[q * kOwnRows + c] = fused(weight, value, sums[q * kOwnRows + c]);
        }
      }
    }
  }
}

KERNEL_FOR(SCALE == 0 ? 4 : 3)
attend(GLOBAL const float* queries, GLOBAL const ushort* keys, GLOBAL const ushort* values,
       GLOBAL const int2* windows, GLOBAL float* out, struct AttentionArguments p) {
  SHARED uint4 tile[kChunk * kKeyPitch];
  SHARED float weights[kChunk * kWeightPitch];  // [position][query]
  IN_SHARED float* scaled = weights;            // Before those, kStep columns of each query.
  SHARED struct Queries block;
  let_next_start();

  const int value_size = p.values.size[0];
  const int tokens = p.queries.size[1];
  const int kv_heads = p.keys.size[2];
  const int group = p.queries.size[2] / kv_heads;
  const int parts = pieces(value_size, kThreads);
  const int splits = max(p.splits, 1);
  const int tiles = pieces(tokens * group, kQueries);
  const int first_column = BLOCK % parts * kThreads;
  const int kv_head = BLOCK / parts % kv_heads;
  const int split = BLOCK / parts / kv_heads % splits;
  // The last tokens see the most, so their blocks start first.
  const int first_query = (tiles - 1 - BLOCK / parts / kv_heads / splits % tiles) * kQueries;
  const int stream = BLOCK / parts / kv_heads / splits / tiles;
  const int count = min((int)kQueries, tokens * group - first_query);
  const int lane = THREAD % kLanes;
  const int own_query = THREAD / kLanes * kOwnInputs;

  if (THREAD < kQueries) {
    const int query = first_query + min(THREAD, count - 1);
    const int token = query / group;
    const int head = kv_head * group + query % group;
    block.starts[THREAD] = p.queries.offset + stream * p.queries.stride[3] +
                           head * p.queries.stride[2] + token * p.queries.stride[1];
    block.windows[THREAD] = windows[stream * tokens + token];
    block.heads[THREAD] = (stream * tokens + token) * p.queries.size[2] + head;
    block.tops[THREAD] = LOWEST;
    block.totals[THREAD] = 0.0f;
  }
  SYNC();
  int begin = 0x7FFFFFFF;
  int end = 0;
  for (int q = 0; q < kQueries; ++q) {
    begin = min(begin, block.windows[q].x);
    end = max(end, block.windows[q].y);
  }
  const int first_start = (begin / kChunk + split) * kChunk;
  if (p.splits != 0) end = min(end, first_start + kChunk);

  float sums[kOwnResults];
  UNROLL for (int i = 0; i < kOwnResults; ++i) sums[i] = 0.0f;
  for (int start = first_start; start < end; start += kChunk) {
    const int from = max(begin - start, 0);
    const int to = min(end - start, (int)kChunk);
    const int first_row = p.ring != 0 ? start % p.ring : start;
    const struct Chunk its_keys = chunk_of(keys, p.keys, stream, kv_head, first_row, from, to);
    const struct Chunk its_values =
        chunk_of(values, p.values, stream, kv_head, first_row, from, to);
    if (p.splits != 0) {
      prefetch_chunk(its_keys);
      prefetch_chunk(its_values);
    }
    await_previous();

    float results[kOwnResults];
    UNROLL for (int i = 0; i < kOwnResults; ++i) results[i] = 0.0f;
    for (int first = 0; first < its_keys.columns; first += kStep) {
      const int column = first + THREAD % kFetchers;
      GLOBAL const float* query = queries + (block.starts[THREAD / kFetchers] + column);
      float fetched[kStep / kFetchers];
      UNROLL for (int k = 0; k < kStep; k += kFetchers) {
        fetched[k / kFetchers] = k < its_keys.columns - column ? query[k] : 0.0f;
      }
      stage_tile(its_keys, 0, first, kStep, p.aligned, tile, kKeyPitch);
      UNROLL for (int k = 0; k < kStep; k += kFetchers) {
        scaled[THREAD / kFetchers * kQueryPitch + THREAD % kFetchers + k] =
            fetched[k / kFetchers] * p.scale;
      }
      SYNC();
      extend_chains(tile + lane * kKeyPitch, kLanes * kKeyPitch, scaled + own_query * kQueryPitch,
                    kQueryPitch, pieces(min((int)kStep, its_keys.columns - first), 8), results);
      SYNC();
    }
    UNROLL for (int i = 0; i < kOwnResults; ++i) {
      const int position = lane + i % kOwnRows * kLanes;
      weights[position * kWeightPitch + own_query + i / kOwnRows] = results[i];
      results[i] = 0.0f;
    }
    SYNC();
    weigh(weights, start, p.soft_cap, &block);

    for (int first = from / kStep * kStep; first < to; first += kStep) {
      stage_tile(its_values, first, first_column, kThreads, p.aligned, tile, kThreads / 8);
      SYNC();
      add_values((IN_SHARED const ushort*)tile + lane * kOwnRows,
                 weights + first * kWeightPitch + own_query, max(from - first, 0),
                 min(to - first, (int)kStep), results);
      SYNC();
    }
    UNROLL for (int i = 0; i < kOwnResults; ++i) {
      sums[i] = merge(sums[i], results[i], block.factors[own_query + i / kOwnRows]);
    }
  }
  await_previous();  // A block may have had no chunk.

  UNROLL for (int i = 0; i < kOwnResults; ++i) {
    const int query = own_query + i / kOwnRows;
    const int column = first_column + lane * kOwnRows + i % kOwnRows;
    const long head = block.heads[query];
    if (query >= count || column >= value_size) continue;
    if (p.splits == 0) {
      out[p.output + head * value_size + column] = normalise(sums[i], block.totals[query]);
      continue;
    }
    GLOBAL float* record = out + (head * splits + split) * (value_size + 2);
    record[2 + column] = sums[i];
    if (i % kOwnRows == 0 && column == 0) {
      record[0] = block.tops[query];
      record[1] = block.totals[query];
    }
  }
}

#if SCALE == 0

/// `records` has a top, a total and the sums for each head of each token, and each of its chunks.
KERNEL merge_chunks(GLOBAL const float* records, GLOBAL float* out, GLOBAL uint4* rounded,
                    struct AttentionArguments p) {
  enum { kAhead = 32 };
  SHARED float staged[STAGED_AT(kThreads)];
  const int value_size = p.values.size[0];
  const int parts = pieces(value_size, kThreads);
  const long head = BLOCK / parts;
  const int first_column = BLOCK % parts * kThreads;
  const int column = min(first_column + THREAD, value_size - 1);
  records += head * p.splits * (value_size + 2);
  take_turn();
  float top = LOWEST;
  float total = 0.0f;
  float sum = 0.0f;
  for (int first = 0; first < p.splits; first += kAhead) {
    float fetched[kAhead][3];
    UNROLL for (int k = 0; k < kAhead; ++k) {
      if (k % 4 == 0 && first + k >= p.splits) break;
      GLOBAL const float* record = records + min(first + k, p.splits - 1) * (value_size + 2);
      fetched[k][0] = first + k < p.splits ? record[0] : LOWEST;
      fetched[k][1] = record[1];
      fetched[k][2] = record[2 + column];
    }
    UNROLL for (int k = 0; k < kAhead; ++k) {
      if (k % 4 == 0 && first + k >= p.splits) break;
      const float2 factors = merge_factors(top, fetched[k][0]);
      total = merge(total, fetched[k][1], factors);
      sum = merge(sum, fetched[k][2], factors);
      top = fmax(top, fetched[k][0]);
    }
  }
  const float result = staged[STAGED_AT(THREAD)] = normalise(sum, total);
  if (first_column + THREAD < value_size) out[p.output + head * value_size + column] = result;
  SYNC();
  round_staged(staged, min((int)kThreads, value_size - first_column),
               head * value_size + first_column, p.rounding, rounded);
}

#endif
