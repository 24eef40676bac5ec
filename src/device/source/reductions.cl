// Sums and norms, with a block for each row. All its threads fetch, and sixteen of them add.

#include "rounding.cl"

enum { kLongPart = 4096 };

#define REDUCE_PARAMETERS                                                                     \
  GLOBAL const float *x, GLOBAL const float *gains, GLOBAL float *out, GLOBAL uint4 *rounded, \
      struct RowArguments p

// Goes through the thread's places in a part, and stops soon after `size`, where the row ends.
#define FOR_SHARE(k, part, size) \
  UNROLL for (int k = 0; k < (part) / kThreads && (k % 8 != 0 || k * kThreads < (size)); ++k)

/// The thread's share of a part, with `otherwise` from `count` on.
FUNCTION void fetch_share(GLOBAL const float* from, int part, int size, int count,
                          float otherwise, float* share) {
  FOR_SHARE(k, part, size) {
    share[k] = THREAD + k * kThreads < count ? from[THREAD + k * kThreads] : otherwise;
  }
}

/// Goes through the row in parts of `part` values. `staged` has room for one, and 16 partial sums.
FUNCTION void reduce_row(REDUCE_PARAMETERS, int part, IN_SHARED float* staged) {
  IN_SHARED float* partials = staged + STAGED_AT(part);
  const int size = p.x.size[0];
  const int gain_count = p.gain < 0 ? 0 : size;
  const bool squares = p.op >= kRmsNorm;
  GLOBAL const float* row = x + row_at(p.x, BLOCK);
  GLOBAL float* result = out + row_at(p.out, BLOCK);
  IN_SHARED float* own = staged + STAGED_AT(THREAD);
  for (int i = THREAD * 32; i < gain_count; i += kThreads * 32) prefetch_line(gains + p.gain + i);
  take_turn();

  float share[kLongPart / kThreads];
  float gain[kLongPart / kThreads];
  float partial = 0.0f;
  int first = -part;
  do {
    first += part;
    fetch_share(row + first, part, size - first, size - first, 0.0f, share);
    fetch_share(gains + p.gain + first, part, size - first, gain_count - first, 1.0f, gain);
    FOR_SHARE(k, part, size - first) own[k * STAGED_AT(kThreads)] = share[k];
    SYNC();
    if (THREAD < 16) {
      const int units = pieces(min(part, size - first), kUnit);
      UNROLL_BY(32) for (int unit = 0; unit < units; ++unit) {
        ALWAYS_UNROLL for (int h = 0; h < kUnit; h += 16) {
          const float value = own[unit * STAGED_AT(kUnit) + h];
          partial = fused(value, squares ? value : 1.0f, partial);
        }
      }
      partials[THREAD] = partial;
    }
    SYNC();
  } while (first + part < size);

  const float sum = add_partials(partials, 1);
  const float mean = sum / (float)size;
  if (!squares && THREAD == 0) result[0] = p.op == kMean ? mean : sum;
  const float factor =
      1.0f / (p.op == kRmsNorm ? root(mean + p.parameter) : greater(root(sum), p.parameter));
  // Backwards, because the last part of the row is still in the registers.
  for (; squares && first >= 0; first -= part) {
    if (first + part < size) {
      fetch_share(row + first, part, size - first, size - first, 0.0f, share);
      fetch_share(gains + p.gain + first, part, size - first, gain_count - first, 1.0f, gain);
    }
    FOR_SHARE(k, part, size - first) {
      const float y = own[k * STAGED_AT(kThreads)] = share[k] * factor * gain[k];
      if (THREAD + k * kThreads < size - first) result[first + THREAD + k * kThreads] = y;
    }
    SYNC();
    round_staged(staged, min(part, size - first), (long)BLOCK * size + first, p.rounding,
                 rounded);
    SYNC();
  }
}

KERNEL reduce_long(REDUCE_PARAMETERS) {
  SHARED float staged[STAGED_AT(kLongPart) + 16];
  reduce_row(x, gains, out, rounded, p, kLongPart, staged);
}

KERNEL_FOR(8) reduce_short(REDUCE_PARAMETERS) {
  SHARED float staged[STAGED_AT(kShortRow) + 16];
  reduce_row(x, gains, out, rounded, p, kShortRow, staged);
}
