// Kernels on the rows of tensors. Unless a kernel says otherwise, a block takes kThreads elements
// of one row, and the result may lie where its source does.

FUNCTION int row_of_block(struct View view) { return BLOCK / pieces(view.size[0], kThreads); }

FUNCTION int column_of_thread(struct View view) {
  return BLOCK % pieces(view.size[0], kThreads) * kThreads + THREAD;
}

FUNCTION float activate(int op, float x) {
  if (op == kTanh) return hyperbolic_tangent(x);
  if (op == kSigmoid) return sigmoid(x);
  return x * sigmoid(op == kSilu ? x : 1.5957691216f * x * fused(0.044715f * x, x, 1.0f));
}

KERNEL map(GLOBAL const float* as, GLOBAL const float* bs, GLOBAL float* out,
           struct MapArguments p) {
  const int n = row_of_block(p.out);
  const int i = column_of_thread(p.out);
  if (i >= p.out.size[0]) return;
  const float a = as[row_in(p.a, p.out, n) + i % p.a.size[0] * p.a.stride[0]];
  const float b = p.has_b ? bs[row_in(p.b, p.out, n) + i % p.b.size[0] * p.b.stride[0]] : 1.0f;
  float y = a;
  if (p.op == kAdd) y = a + b;
  if (p.op == kSubtract) y = a - b;
  if (p.op == kMultiply) y = a * b;
  if (p.op == kDivide) y = a / b;
  if (p.op == kScale) {
    y = p.first == 0.0f ? p.second : p.second == 0.0f ? a * p.first : a * p.first + p.second;
  }
  if (p.op == kClamp) y = greater(lesser(a, p.second), p.first);
  if (p.op >= kSilu) y = activate(p.op, a) * b;
  out[row_at(p.out, n) + i * p.out.stride[0]] = y;
}

/// Copies elements in order into a dense tensor of any shape.
KERNEL copy(GLOBAL const float* from, GLOBAL float* to, struct MoveArguments p) {
  const int n = row_of_block(p.from);
  const int i = column_of_thread(p.from);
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
  if (i >= p.from.size[0]) return;
  const ushort x = to_half(from[row_at(p.from, n) + i * p.from.stride[0]]);
  cache[p.to.offset + places[p.places.offset + n] * p.to.stride[1] + i] = x;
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
  if (n >= p.x.size[1] * p.x.size[2]) return;
  const bool apart = i < p.pairs && !p.adjacent;
  const int first = apart ? i : 2 * i;
  const int second = apart ? i + p.pairs : 2 * i + 1;
  const long from = row_at(p.x, n);
  float2 pair = make_float2(x[from + first], x[from + second]);
  if (i < p.pairs) {
    const float2 turn = turns[n / p.x.size[1] * p.pairs + i];
    pair = make_float2(pair.x * turn.x - pair.y * turn.y, pair.x * turn.y + pair.y * turn.x);
  }
  const long to = row_at(p.out, n);
  out[to + first] = pair.x;
  out[to + second] = pair.y;
}

FUNCTION float sort_key(float x, float sign) { return x != x ? -LOWEST : sign * x; }

/// A stable sort of a short row: each element counts those that come before it.
KERNEL argsort(GLOBAL const float* x, GLOBAL int* out, struct RowArguments p) {
  const int n = row_of_block(p.x);
  const int i = column_of_thread(p.x);
  if (i >= p.x.size[0]) return;
  GLOBAL const float* row = x + row_at(p.x, n);
  const float own = sort_key(row[i], p.parameter);
  int rank = 0;
  for (int j = 0; j < p.x.size[0]; ++j) {
    const float other = sort_key(row[j], p.parameter);
    rank += other < own || (other == own && j < i);
  }
  out[row_at(p.out, n) + rank] = i;
}

enum { kStaged = 4096 };

/// Sums and norms, a block for each row. All threads fetch, and sixteen of them add.
KERNEL reduce(GLOBAL const float* x, GLOBAL const float* gains, GLOBAL float* out,
            struct RowArguments p) {
  SHARED float staged[kStaged];
  SHARED float partials[16];
  const int size = p.x.size[0];
  const bool squares = p.op >= kRmsNorm;
  GLOBAL const float* row = x + row_at(p.x, BLOCK);
  if (THREAD < 16) partials[THREAD] = 0.0f;
  for (int first = 0; first < size; first += kStaged) {
    const int count = min((int)kStaged, size - first);
  UNROLL_SOME for (int i = THREAD; i < count; i += kThreads) staged[i] = row[first + i];
    SYNC();
    if (THREAD < 16) {
      float sum = partials[THREAD];
      UNROLL_SOME for (int i = THREAD; i < count; i += 16) {
        sum = fused(staged[i], squares ? staged[i] : 1.0f, sum);
      }
      partials[THREAD] = sum;
    }
    SYNC();
  }
  const float sum = add_partials(partials, 1);
  const float mean = sum / (float)size;
  GLOBAL float* result = out + row_at(p.out, BLOCK);
  if (squares) {
    const float factor =
        1.0f / (p.op == kRmsNorm ? root(mean + p.parameter) : greater(root(sum), p.parameter));
    UNROLL_SOME for (int i = THREAD; i < size; i += kThreads) {
      result[i] = row[i] * factor * (p.gain < 0 ? 1.0f : gains[p.gain + i]);
    }
  } else if (THREAD == 0) {
    result[0] = p.op == kMean ? mean : sum;
  }
}

/// A block for each row, which is short: a token's scores for the experts.
KERNEL softmax(GLOBAL const float* x, GLOBAL float* out, struct RowArguments p) {
  SHARED float partials[16];
  const int size = p.x.size[0];
  GLOBAL const float* row = x + row_at(p.x, BLOCK);
  float top = LOWEST;
  for (int i = 0; i < size; ++i) top = greater(top, row[i] * p.parameter);
  if (THREAD < 16) {
    float sum = 0.0f;
    for (int i = THREAD; i < size; i += 16) sum += exponential(row[i] * p.parameter - top);
    partials[THREAD] = sum;
  }
  SYNC();
  const float factor = 1.0f / add_partials(partials, 1);
  GLOBAL float* result = out + row_at(p.out, BLOCK);
  for (int i = THREAD; i < size; i += kThreads) {
    result[i] = exponential(row[i] * p.parameter - top) * factor;
  }
}
