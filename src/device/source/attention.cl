// Attention. Queries are [stream][head][token][size], keys and values [stream][head][row][size],
// and the output [stream][token][head][size].
//
// A block takes kQueries queries that share a key head, and kThreads values of their outputs. With
// many tokens it goes through all their chunks. A few tokens would leave the device idle so: then a
// block takes one chunk, and `merge_chunks` joins what the blocks leave, in order.

enum { kKeyStep = 64, kValueStep = 32, kLanes = kThreads / kQueries };

/// What multiplies the sums so far, and a chunk's sums, when the two are merged.
FUNCTION float2 merge_factors(float top, float its_top) {
  if (its_top == LOWEST) return make_float2(1.0f, 0.0f);
  const float lower = exponential(-magnitude(its_top - top));
  return its_top > top ? make_float2(lower, 1.0f) : make_float2(1.0f, lower);
}

FUNCTION float merge(float sum, float its_sum, float2 factors) {
  return fused(its_sum, factors.y, sum * factors.x);
}

FUNCTION int within(int i, int from, int to) { return min(max(i, from), to - 1); }

FUNCTION bool sees(int2 window, int at) { return at >= window.x && at < window.y; }

FUNCTION float normalise(float sum, float total) {
  return sum * (total > 0.0f ? 1.0f / total : 0.0f) + 0.0f;
}

KERNEL attend(GLOBAL const float* queries, GLOBAL const uint* keys, GLOBAL const ushort* values,
            GLOBAL const int2* windows, GLOBAL float* out, struct AttentionArguments p) {
  SHARED uint key_pairs[kChunk][kKeyStep / 2 + 1];
  SHARED float scaled[kKeyStep][kQueries];
  SHARED float weights[kChunk][kQueries];
  SHARED float partial_tops[kLanes][kQueries];
  SHARED float partial_totals[kLanes][kQueries];
  SHARED float tops[kQueries];
  SHARED float totals[kQueries];
  SHARED float2 factors[kQueries];

  const int key_size = p.keys.size[0];
  const int value_size = p.values.size[0];
  const int tokens = p.queries.size[1];
  const int heads = p.queries.size[2];
  const int group = heads / p.keys.size[2];
  const int parts = pieces(value_size, kThreads);
  const int splits = max(p.splits, 1);
  const int tiles = pieces(tokens * group, kQueries);
  const int column = BLOCK % parts * kThreads + THREAD;
  const int split = BLOCK / parts % splits;
  // The last tokens see the most, so their blocks start first.
  const int first_query = (tiles - 1 - BLOCK / parts / splits % tiles) * kQueries;
  const int kv_head = BLOCK / parts / splits / tiles % p.keys.size[2];
  const int stream = BLOCK / parts / splits / tiles / p.keys.size[2];
  const int last_query = min(first_query + kQueries, tokens * group) - 1;

  // In fetching queries and in the softmax, kLanes threads serve each query.
  const int own = THREAD % kQueries;
  const int lane = THREAD / kQueries;
  const int own_query = min(first_query + own, last_query);
  const int2 window = windows[stream * tokens + own_query / group];
  GLOBAL const float* query = queries + p.queries.offset + stream * p.queries.stride[3] +
                              (kv_head * group + own_query % group) * p.queries.stride[2] +
                              own_query / group * p.queries.stride[1];
  const long key_head = p.keys.offset + stream * p.keys.stride[3] + kv_head * p.keys.stride[2];
  const long value_head =
      p.values.offset + stream * p.values.stride[3] + kv_head * p.values.stride[2];

  int begin = 0x7FFFFFFF;
  int end = 0;
  for (int token = first_query / group; token <= last_query / group; ++token) {
    begin = min(begin, windows[stream * tokens + token].x);
    end = max(end, windows[stream * tokens + token].y);
  }
  const int first_chunk = (begin / kChunk + split) * kChunk;
  if (p.splits != 0) end = min(end, first_chunk + kChunk);

  float sums[kQueries];
  UNROLL for (int q = 0; q < kQueries; ++q) sums[q] = 0.0f;
  if (THREAD < kQueries) {
    tops[THREAD] = LOWEST;
    totals[THREAD] = 0.0f;
  }
  SYNC();

  for (int chunk = first_chunk; chunk < end; chunk += kChunk) {
    // Rows outside [from, to) may never have been written. The nearest one inside stands in for
    // them, with a weight of 0, so that many loads can start with no branch between them.
    const int from = max(begin - chunk, 0);
    const int to = min(end - chunk, (int)kChunk);
    const int first_row = p.ring != 0 ? chunk % p.ring : chunk;

    // A thread scores one position for all the queries.
    float scores[kQueries];
    UNROLL for (int q = 0; q < kQueries; ++q) scores[q] = 0.0f;
    for (int first = 0; first < key_size; first += kKeyStep) {
      const int count = min((int)kKeyStep, key_size - first);
      const long own_pair = (key_head + first) / 2 + min(THREAD % 32, count / 2 - 1);
      UNROLL for (int i = 0; i < kChunk; i += kThreads / 32) {
        const int row = first_row + within(i + THREAD / 32, from, to);
        key_pairs[i + THREAD / 32][THREAD % 32] = keys[own_pair + row * (p.keys.stride[1] / 2)];
      }
      for (int d = lane; d < count; d += kLanes) scaled[d][own] = query[first + d] * p.scale;
      SYNC();
      if (THREAD >= from && THREAD < to) {
        UNROLL_SOME for (int d = 0; d < count; d += 2) {
          const uint pair = key_pairs[THREAD][d / 2];
          const float even = from_half((ushort)pair);
          const float odd = from_half((ushort)(pair >> 16));
          UNROLL for (int q = 0; q < kQueries; ++q) {
            scores[q] = fused(scaled[d + 1][q], odd, fused(scaled[d][q], even, scores[q]));
          }
        }
      }
      SYNC();
    }
    UNROLL for (int q = 0; q < kQueries; ++q) {
      weights[THREAD][q] =
          p.soft_cap != 0.0f ? hyperbolic_tangent(scores[q]) * p.soft_cap : scores[q];
    }
    SYNC();

    float its_top = LOWEST;
    UNROLL_SOME for (int j = lane; j < kChunk; j += kLanes) {
      if (sees(window, chunk + j)) its_top = greater(its_top, weights[j][own]);
    }
    partial_tops[lane][own] = its_top;
    SYNC();
    UNROLL for (int i = 0; i < kLanes; ++i) its_top = greater(its_top, partial_tops[i][own]);
    float total = 0.0f;
    UNROLL_SOME for (int j = lane; j < kChunk; j += kLanes) {
      weights[j][own] = sees(window, chunk + j) ? exponential(weights[j][own] - its_top) : 0.0f;
      total += weights[j][own];
    }
    partial_totals[lane][own] = total;
    SYNC();

    if (lane == 0) {
      factors[own] = merge_factors(tops[own], its_top);
      const float its_total = add_partials(&partial_totals[0][own], kQueries);
      totals[own] = merge(totals[own], its_total, factors[own]);
      tops[own] = greater(tops[own], its_top);
    }
    // A thread sums one column of the values for all the queries.
    float its_sums[kQueries];
    UNROLL for (int q = 0; q < kQueries; ++q) its_sums[q] = 0.0f;
    for (int first = from / kValueStep * kValueStep; first < to; first += kValueStep) {
      if (column >= value_size) break;
      ushort fetched[kValueStep];
      UNROLL for (int j = 0; j < kValueStep; ++j) {
        const int row = first_row + within(first + j, from, to);
        fetched[j] = values[value_head + row * p.values.stride[1] + column];
      }
      UNROLL for (int j = 0; j < kValueStep; ++j) {
        const float value = from_half(fetched[j]);
        ALWAYS_UNROLL for (int q = 0; q < kQueries; ++q) {
          its_sums[q] = fused(weights[first + j][q], value, its_sums[q]);
        }
      }
    }
    SYNC();
    UNROLL for (int q = 0; q < kQueries; ++q) sums[q] = merge(sums[q], its_sums[q], factors[q]);
  }

  UNROLL for (int q = 0; q < kQueries; ++q) {
    const int n = first_query + q;
    if (n > last_query || column >= value_size) break;
    const long head = (long)(stream * tokens + n / group) * heads + kv_head * group + n % group;
    if (p.splits == 0) {
      out[p.output + head * value_size + column] = normalise(sums[q], totals[q]);
      continue;
    }
    GLOBAL float* record = out + (head * splits + split) * (value_size + 2);
    record[2 + column] = sums[q];
    if (column == 0) {
      record[0] = tops[q];
      record[1] = totals[q];
    }
  }
}

/// `records` has a top, a total and the sums for each head of each token, and each of its chunks.
KERNEL merge_chunks(GLOBAL const float* records, GLOBAL float* out, struct AttentionArguments p) {
  const int value_size = p.values.size[0];
  const int parts = pieces(value_size, kThreads);
  const long head = BLOCK / parts;
  const int column = BLOCK % parts * kThreads + THREAD;
  if (column >= value_size) return;
  float top = LOWEST;
  float total = 0.0f;
  float sum = 0.0f;
  UNROLL_SOME for (int split = 0; split < p.splits; ++split) {
    GLOBAL const float* record = records + (head * p.splits + split) * (value_size + 2);
    const float2 factors = merge_factors(top, record[0]);
    total = merge(total, record[1], factors);
    sum = merge(sum, record[2 + column], factors);
    top = greater(top, record[0]);
  }
  out[p.output + head * value_size + column] = normalise(sum, total);
}
