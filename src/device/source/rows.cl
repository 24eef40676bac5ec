// Kernels on the rows of tensors. Unless a kernel says otherwise, a block takes kThreads elements
// of one row, and the result may lie where its source does.

#include "reductions.cl"
#include "rounding.cl"

FUNCTION int row_of_block(struct View view) { return BLOCK / pieces(view.size[0], kThreads); }

FUNCTION int column_of_thread(struct View view) {
  return BLOCK % pieces(view.size[0], kThreads) * kThreads + THREAD;
}

FUNCTION long column_in(struct View view, int i) {
  return view.size[0] == 1 ? 0 : wrapped(i, view.size[0]) * view.stride[0];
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
  long places[kOwn][2];
  UNROLL for (int k = 0; k < kOwn; ++k) {
    const int i = min(first + THREAD + k * kThreads, size - 1);
    places[k][0] = a_row + column_in(p.a, i);
    places[k][1] = b_row + column_in(p.b, i);
  }
  take_turn();
  float a[kOwn];
  float b[kOwn];
  UNROLL for (int k = 0; k < kOwn; ++k) {
    a[k] = as[places[k][0]];
    b[k] = p.has_b ? bs[places[k][1]] : 1.0f;
  }
  UNROLL for (int k = 0; k < kOwn; ++k) {
    const int i = THREAD + k * kThreads;
    if (first + i >= size) break;
    const float y = staged[STAGED_AT(i)] = apply(p, a[k], b[k]);
    if (p.op != kRound) out[out_row + (first + i) * p.out.stride[0]] = y;
  }
  SYNC();
  round_staged(staged, min((int)kMapped, size - first), (long)n * size + first, p.rounding,
               rounded);
}

/// Adds the terms from the first to the last. A missing one is -0, which changes nothing.
KERNEL add_terms(GLOBAL float* buffer, struct SumArguments p) {
  const int n = row_of_block(p.out);
  const int i = column_of_thread(p.out);
  take_turn();
  if (i >= p.out.size[0]) return;
  float sum = -0.0f;
  UNROLL for (int t = 0; t < kMostTerms; ++t) {
    sum += t < p.count ? buffer[p.offsets[t] + n * p.strides[t] + i] : -0.0f;
  }
  buffer[p.out.offset + n * p.out.stride[1] + i] = sum;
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
  const int i1 = n % p.to.size[1];
  const long place = row_at(p.places, n / p.to.size[1]) + i1 * p.places.stride[0];
  const long first = row_in(p.from, p.to, n - i1) + i;
  const long at = row_at(p.to, n) + i;
  take_turn();
  if (i >= p.to.size[0]) return;
  to[at] = from[first + min(max(places[place], 0), p.from.size[1] - 1) * p.from.stride[1]];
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

/// Of a row that may not have `i`. Those past its end sort last, as NaNs do.
FUNCTION float sort_key(GLOBAL const float* row, struct RowArguments p, int i) {
  return i >= p.x.size[0] || row[i] != row[i] ? -LOWEST : p.parameter * row[i];
}

/// A stable sort of a short row: each element counts those that come before it.
KERNEL argsort(GLOBAL const float* x, GLOBAL int* out, struct RowArguments p) {
  SHARED float keys[kThreads];
  const int n = row_of_block(p.x);
  const int i = column_of_thread(p.x);
  GLOBAL const float* row = x + row_at(p.x, n);
  out += row_at(p.out, n);
  take_turn();
  const float own = sort_key(row, p, i);
  int ranks[4] = {0, 0, 0, 0};
  for (int first = 0; first < p.x.size[0]; first += kThreads) {
    keys[THREAD] = sort_key(row, p, first + THREAD);
    SYNC();
    const int earlier = i - first;
    UNROLL for (int j = 0; j < kThreads; ++j) {
      ranks[j % 4] += (keys[j] < own) | ((keys[j] == own) & (j < earlier));
    }
    SYNC();
  }
  if (i < p.x.size[0]) out[ranks[0] + ranks[1] + ranks[2] + ranks[3]] = i;
}

/// A block for each row, which is short: a token's scores for the experts.
KERNEL softmax(GLOBAL const float* x, GLOBAL float* out, struct RowArguments p) {
  SHARED float staged[kThreads];
  SHARED float partials[16];
  const int size = p.x.size[0];
  GLOBAL const float* row = x + row_at(p.x, BLOCK);
  GLOBAL float* result = out + row_at(p.out, BLOCK);
  take_turn();
  float top = LOWEST;
  UNROLL_BY(1) for (int i = THREAD; i < size; i += kThreads) top = fmax(top, row[i] * p.parameter);
  staged[THREAD] = top;
  SYNC();
  if (THREAD < 16) {
    UNROLL for (int i = 16; i < kThreads; i += 16) top = fmax(top, staged[THREAD + i]);
    partials[THREAD] = top;
  }
  SYNC();
  UNROLL for (int i = 0; i < 16; ++i) top = fmax(top, partials[i]);
  float partial = 0.0f;
  for (int first = 0; first < size; first += kThreads) {
    const int i = first + THREAD;
    staged[THREAD] = i < size ? exponential(row[i] * p.parameter - top) : 0.0f;
    SYNC();
    if (THREAD < 16) {
      UNROLL for (int j = 0; j < kThreads; j += 16) partial += staged[THREAD + j];
      partials[THREAD] = partial;
    }
    SYNC();
  }
  const float factor = 1.0f / add_partials(partials, 1);
  UNROLL_BY(1) for (int i = THREAD; i < size; i += kThreads) {
    result[i] = exponential(row[i] * p.parameter - top) * factor;
  }
}
