// Kernels on the rows of tensors. Unless a kernel says otherwise, a block takes kThreads elements
// of one row, and the result may lie where its source does.

#include "rounding.cl"

FUNCTION int row_of_block(struct View view) { return BLOCK / pieces(view.size[0], kThreads); }

FUNCTION int column_of_thread(struct View view) {
  return BLOCK % pieces(view.size[0], kThreads) * kThreads + THREAD;
}

FUNCTION float activate(int op, float x) {
  if (op == kTanh) return hyperbolic_tangent(x);
  if (op == kSigmoid) return sigmoid(x);
  return x * sigmoid(op == kSilu ? x : 1.5957691216f * x * fused(0.044715f * x, x, 1.0f));
}

FUNCTION float apply(struct MapArguments p, float a, float b) {
  if (p.op >= kSilu) return activate(p.op, a) * b;
  if (p.op == kAdd) return a + b;
  if (p.op == kSubtract) return a - b;
  if (p.op == kMultiply) return a * b;
  if (p.op == kDivide) return a / b;
  if (p.op == kClamp) return greater(lesser(a, p.second), p.first);
  if (p.op != kScale) return a;
  return p.first == 0.0f ? p.second : p.second == 0.0f ? a * p.first : a * p.first + p.second;
}

/// A block takes kMapped elements of one row.
KERNEL_FOR(8)
map(GLOBAL const float* as, GLOBAL const float* bs, GLOBAL float* out, GLOBAL uint4* rounded,
    struct MapArguments p) {
  enum { kOwn = kMapped / kThreads };
  SHARED float staged[STAGED_AT(kMapped)];
  const int size = p.out.size[0];
  const int n = BLOCK / pieces(size, kMapped);
  const int first = BLOCK % pieces(size, kMapped) * kMapped;
  const long a_row = row_in(p.a, p.out, n);
  const long b_row = row_in(p.b, p.out, n);
  const long out_row = row_at(p.out, n);
  take_turn();
  float a[kOwn];
  float b[kOwn];
  UNROLL for (int k = 0; k < kOwn; ++k) {
    const int i = min(first + THREAD + k * kThreads, size - 1);
    a[k] = as[a_row + wrapped(i, p.a.size[0]) * p.a.stride[0]];
    b[k] = p.has_b ? bs[b_row + wrapped(i, p.b.size[0]) * p.b.stride[0]] : 1.0f;
  }
  UNROLL for (int k = 0; k < kOwn; ++k) {
    const int i = THREAD + k * kThreads;
    if (first + i >= size) break;
    const float y = staged[STAGED_AT(i)] = apply(p, a[k], b[k]);
    if (p.op != kRound) out[out_row + (first + i) * p.out.stride[0]] = y;
  }
  SYNC();
  round_staged(staged, min((int)kMapped, size - first), (long)n * size + first, p.rounding, rounded);
}

/// Copies elements in order into a dense tensor of any shape.
KERNEL copy(GLOBAL const float* from, GLOBAL float* to, struct MoveArguments p) {
  const int n = row_of_block(p.from);
  const int i = column_of_thread(p.from);
  take_turn();
  if (i >= p.from.size[0]) return;
  const float x = from[row_at(p.from, n) + i * p.from.stride[0]];
  const long at = p.to.offset + (long)n * p.from.size[0] + i;
  if (p.to_halves) {
    ((GLOBAL ushort*)to)[at] = to_half(x);
  } else {
    to[at] = x;
  }
}

/// to[i3][i2][i1] = from[i3][i2][places[i3][i2][i1]]
KERNEL gather(GLOBAL const float* from, GLOBAL const int* places, GLOBAL float* to,
            struct MoveArguments p) {
  const int n = row_of_block(p.to);
  const int i = column_of_thread(p.to);
  take_turn();
  if (i >= p.to.size[0]) return;
  const int i1 = n % p.to.size[1];
  const int place = places[row_at(p.places, n / p.to.size[1]) + i1 * p.places.stride[0]];
  const long row =
      row_in(p.from, p.to, n - i1) + min(max(place, 0), p.from.size[1] - 1) * p.from.stride[1];
  to[row_at(p.to, n) + i] = from[row + i];
}

/// Writes each row, as float16, to its place in the cache and to the next place in the journal.
KERNEL store_rows(GLOBAL const float* from, GLOBAL const long* places, GLOBAL ushort* cache,
                GLOBAL ushort* journal, struct MoveArguments p) {
  const int n = row_of_block(p.from);
  const int i = column_of_thread(p.from);
  const long row = row_at(p.from, n);
  const long place = places[p.places.offset + n];
  take_turn();
  if (i >= p.from.size[0]) return;
  const ushort x = to_half(from[row + i * p.from.stride[0]]);
  cache[p.to.offset + place * p.to.stride[1] + i] = x;
  journal[p.journal + (long)n * p.from.size[0] + i] = x;
}

/// `x` is [token][head][size], and `turns` has a cosine and a sine for each token and pair. A
/// thread takes two elements: a pair, or two of those that do not turn.
KERNEL rotate_pairs(GLOBAL const float* x, GLOBAL const float2* turns, GLOBAL float* out,
                  struct RotateArguments p) {
  const int width = p.x.size[0] / 2;
  const int index = BLOCK * kThreads + THREAD;
  const int n = index / width;
  const int i = index % width;
  const bool apart = i < p.pairs && !p.adjacent;
  const int first = apart ? i : 2 * i;
  const int second = apart ? i + p.pairs : 2 * i + 1;
  const long from = row_at(p.x, n);
  const long to = row_at(p.out, n);
  const bool inside = n < p.x.size[1] * p.x.size[2];
  const bool turning = inside && i < p.pairs;
  const float2 turn = turns[turning ? n / p.x.size[1] * p.pairs + i : 0];
  take_turn();
  if (!inside) return;
  float2 pair = make_float2(x[from + first], x[from + second]);
  if (turning) {
    pair = make_float2(pair.x * turn.x - pair.y * turn.y, pair.x * turn.y + pair.y * turn.x);
  }
  out[to + first] = pair.x;
  out[to + second] = pair.y;
}

FUNCTION float sort_key(float x, float sign) { return x != x ? -LOWEST : sign * x; }

/// A stable sort of a short row: each element counts those that come before it.
KERNEL argsort(GLOBAL const float* x, GLOBAL int* out, struct RowArguments p) {
  const int n = row_of_block(p.x);
  const int i = column_of_thread(p.x);
  GLOBAL const float* row = x + row_at(p.x, n);
  take_turn();
  if (i >= p.x.size[0]) return;
  const float own = sort_key(row[i], p.parameter);
  int rank = 0;
  UNROLL_BY(32) for (int j = 0; j < p.x.size[0]; ++j) {
    const float other = sort_key(row[j], p.parameter);
    rank += other < own || (other == own && j < i);
  }
  out[row_at(p.out, n) + rank] = i;
}

enum { kStaged = 4096, kShare = kStaged / kThreads };

/// The thread's share of `count` values, and `otherwise` past their end.
FUNCTION void fetch_share(GLOBAL const float* from, int count, float otherwise, float* share) {
  UNROLL for (int k = 0; k < kShare; ++k) {
    share[k] = THREAD + k * kThreads < count ? from[THREAD + k * kThreads] : otherwise;
  }
}

/// Sums and norms, a block for each row. All threads fetch, and sixteen of them add.
KERNEL reduce(GLOBAL const float* x, GLOBAL const float* gains, GLOBAL float* out,
              GLOBAL uint4* rounded, struct RowArguments p) {
  SHARED float staged[STAGED_AT(kStaged)];
  SHARED float partials[16];
  const int size = p.x.size[0];
  const int gain_count = p.gain < 0 ? 0 : size;
  const bool squares = p.op >= kRmsNorm;
  GLOBAL const float* row = x + row_at(p.x, BLOCK);
  GLOBAL float* result = out + row_at(p.out, BLOCK);
  IN_SHARED float* own = staged + STAGED_AT(THREAD);
  for (int i = THREAD * 32; i < gain_count; i += kThreads * 32) prefetch_line(gains + p.gain + i);
  take_turn();

  float share[kShare];
  float gain[kShare];
  float partial = 0.0f;
  int first = -kStaged;
  do {
    first += kStaged;
    fetch_share(row + first, size - first, 0.0f, share);
    fetch_share(gains + p.gain + first, gain_count - first, 1.0f, gain);
    UNROLL for (int k = 0; k < kShare; ++k) own[k * STAGED_AT(kThreads)] = share[k];
    SYNC();
    if (THREAD < 16) {
      const int units = pieces(min((int)kStaged, size - first), kUnit);
      UNROLL_BY(32) for (int unit = 0; unit < units; ++unit) {
        ALWAYS_UNROLL for (int h = 0; h < kUnit; h += 16) {
          const float value = own[unit * STAGED_AT(kUnit) + h];
          partial = fused(value, squares ? value : 1.0f, partial);
        }
      }
      partials[THREAD] = partial;
    }
    SYNC();
  } while (first + kStaged < size);

  const float sum = add_partials(partials, 1);
  const float mean = sum / (float)size;
  if (!squares && THREAD == 0) result[0] = p.op == kMean ? mean : sum;
  const float factor =
      1.0f / (p.op == kRmsNorm ? root(mean + p.parameter) : greater(root(sum), p.parameter));
  // Backwards, because the last part of the row is still in the registers.
  for (; squares && first >= 0; first -= kStaged) {
    if (first + kStaged < size) {
      fetch_share(row + first, size - first, 0.0f, share);
      fetch_share(gains + p.gain + first, gain_count - first, 1.0f, gain);
    }
    UNROLL for (int k = 0; k < kShare; ++k) {
      const float y = own[k * STAGED_AT(kThreads)] = share[k] * factor * gain[k];
      if (THREAD + k * kThreads < size - first) result[first + THREAD + k * kThreads] = y;
    }
    SYNC();
    round_staged(staged, min((int)kStaged, size - first), (long)BLOCK * size + first, p.rounding,
                 rounded);
    SYNC();
  }
}

/// A block for each row, which is short: a token's scores for the experts.
KERNEL softmax(GLOBAL const float* x, GLOBAL float* out, struct RowArguments p) {
  SHARED float partials[16];
  const int size = p.x.size[0];
  GLOBAL const float* row = x + row_at(p.x, BLOCK);
  take_turn();
  float top = LOWEST;
  UNROLL_BY(32) for (int i = 0; i < size; ++i) top = fmax(top, row[i] * p.parameter);
  if (THREAD < 16) {
    float sum = 0.0f;
    UNROLL_BY(8) for (int i = THREAD; i < size; i += 16) sum += exponential(row[i] * p.parameter - top);
    partials[THREAD] = sum;
  }
  SYNC();
  const float factor = 1.0f / add_partials(partials, 1);
  GLOBAL float* result = out + row_at(p.out, BLOCK);
  for (int i = THREAD; i < size; i += kThreads) {
    result[i] = exponential(row[i] * p.parameter - top) * factor;
  }
}
