// Products with quantised weights, compiled once for each TYPE. packing.h describes the planes.
//
// An output is a chain of fused steps, one or two for each group of its row, in order. The integer
// sums inside the steps are nearly all of the work, and may be computed anywhere.

#define Q8_0 1
#define Q4_0 2
#define Q5_0 3
#define Q2_K 4
#define Q3_K 5
#define Q4_K 6
#define Q5_K 7
#define Q6_K 8

#define LOW_BITS (TYPE == Q8_0 ? 8 : TYPE == Q2_K || TYPE == Q3_K ? 0 : 4)
#define HIGH_BITS \
  (TYPE == Q3_K ? 3 : TYPE == Q2_K || TYPE == Q6_K ? 2 : TYPE == Q5_0 || TYPE == Q5_K)
#define HAS_SUPER (TYPE >= Q2_K)
#define HAS_MINIMUM (TYPE == Q2_K || TYPE == Q4_K || TYPE == Q5_K)
#define GROUPS (TYPE == Q2_K || TYPE == Q3_K || TYPE == Q6_K ? 2 : 1)  // In a unit.
#define STEPS (GROUPS * (1 + HAS_MINIMUM))                             // For a unit.

// An integer sum that starts from the bits of this float ends as the bits of their float sum. That
// saves a conversion, which a GPU does at a fraction of the rate of an addition.
#define CARRIER 0x1.8p23f
#define CARRIER_BITS 0x4B400000

FUNCTION float carried(int sum) { return from_bits((uint)sum) - CARRIER; }

/// 32 weights, as they lie in memory.
struct Packed {
  uint4 low[2];
  uint high[3];
  uint factor, super;
};

/// 32 signed bytes, and two factors for each group: s and m of weights, or t and -t Σc of inputs.
struct Unit {
  uint4 bytes[2];
  float2 factors[GROUPS];
};

FUNCTION struct Packed fetch(GLOBAL const uint4* weights, struct ProductArguments p, long unit) {
  GLOBAL const char* planes = (GLOBAL const char*)weights;
  struct Packed w;
  ALWAYS_UNROLL for (int i = 0; i < LOW_BITS / 4; ++i) w.low[i] = weights[LOW_BITS / 4 * unit + i];
  ALWAYS_UNROLL for (int i = 0; i < HIGH_BITS; ++i) {
    w.high[i] = ((GLOBAL const uint*)(planes + p.high))[HIGH_BITS * unit + i];
  }
  w.factor = ((GLOBAL const ushort*)(planes + p.factors))[unit];
  w.super = HAS_SUPER ? ((GLOBAL const uint*)(planes + p.supers))[unit >> 3] : 0;
  return w;
}

/// The weights from 4 * word on, as four signed bytes.
FUNCTION uint four_weights(struct Packed w, uint low, int word) {
  uint codes = LOW_BITS == 0 ? 0 : (word < 4 ? low : low >> 4) & 0x0F0F0F0Fu;
  ALWAYS_UNROLL for (int i = 0; i < HIGH_BITS; ++i) {
    codes |= (w.high[i] >> word & 0x01010101u) << (LOW_BITS + i);
  }
  // Subtracts the middle code from each byte, with no borrow between them.
  const uint middle = 1u << (LOW_BITS + HIGH_BITS - 1);
  return HAS_MINIMUM ? codes : (codes + (128 - middle) * 0x01010101u) ^ 0x80808080u;
}

FUNCTION uint4 sixteen_weights(struct Packed w, int word) {
  const uint4 low = LOW_BITS == 0 ? make_uint4(0, 0, 0, 0) : w.low[0];
  return make_uint4(four_weights(w, low.x, word), four_weights(w, low.y, word + 1),
                    four_weights(w, low.z, word + 2), four_weights(w, low.w, word + 3));
}

FUNCTION struct Unit unpack(struct Packed w) {
  struct Unit unit;
  unit.bytes[0] = LOW_BITS == 8 ? w.low[0] : sixteen_weights(w, 0);
  unit.bytes[1] = LOW_BITS == 8 ? w.low[1] : sixteen_weights(w, 4);
  const float d = from_half((ushort)(HAS_SUPER ? w.super : w.factor));
  const float dmin = from_half((ushort)(w.super >> 16));
  ALWAYS_UNROLL for (int g = 0; g < GROUPS; ++g) {
    const int own = (signed char)(w.factor >> 8 * g);
    const int scale = TYPE == Q2_K ? own & 15 : own;
    const int minimum = TYPE == Q2_K ? own >> 4 & 15 : (int)(w.factor >> 8);
    unit.factors[g] = make_float2(HAS_SUPER ? d * (float)scale : d, dmin * (float)minimum);
  }
  return unit;
}

FUNCTION struct Unit fetch_input(GLOBAL const uint4* inputs, struct ProductArguments p, int unit) {
  GLOBAL const float2* factors = (GLOBAL const float2*)(inputs + 2L * input_units(p));
  struct Unit x;
  ALWAYS_UNROLL for (int h = 0; h < 2; ++h) x.bytes[h] = inputs[2L * unit + h];
  ALWAYS_UNROLL for (int g = 0; g < GROUPS; ++g) x.factors[g] = factors[GROUPS * unit + g];
  return x;
}

enum { kFewUnits = 64 };

/// All threads turn weights into the factors of steps, and one thread for each row then takes those
/// steps, while the next weights are on their way. A warp reads along two rows.
KERNEL multiply_few(PRODUCT_BUFFERS, struct ProductArguments p) {
  SHARED float2 steps[kFewRows][STEPS * kFewUnits + 1];
  const int n = BLOCK % p.count;
  const int first_row = BLOCK / p.count * kFewRows;
  const int width = p.columns / kUnit;
  const int lane = THREAD % 32;
  const int row = THREAD / 32 * 2;
  const long slice = (long)slice_of(choices, p, n) * p.rows;

  // Past an edge of the matrix a thread repeats the last row or unit, and nobody uses the result.
  long starts[2];
  struct Packed next[2][2];
  UNROLL for (int r = 0; r < 2; ++r) {
    starts[r] = (slice + min(first_row + row + r, p.rows - 1)) * width;
    UNROLL for (int u = 0; u < 2; ++u) {
      next[r][u] = fetch(weights, p, starts[r] + min(lane + 32 * u, width - 1));
    }
  }

  float sum = 0.0f;
  for (int first = 0; first < width; first += kFewUnits) {
    UNROLL for (int u = 0; u < 2; ++u) {
      const int place = lane + 32 * u;
      if (first + place >= width) continue;
      const struct Unit x = fetch_input(inputs, p, n / p.sharing * width + first + place);
      UNROLL for (int r = 0; r < 2; ++r) {
        const struct Unit w = unpack(next[r][u]);
        const int ahead = first + kFewUnits + place;
        if (ahead < width) next[r][u] = fetch(weights, p, starts[r] + ahead);
        IN_SHARED float2* step = &steps[row + r][STEPS * place];
        ALWAYS_UNROLL for (int g = 0; g < GROUPS; ++g) {
          int dot = dot_bytes(w.bytes[g], x.bytes[g], CARRIER_BITS);
          if (GROUPS == 1) dot = dot_bytes(w.bytes[1], x.bytes[1], dot);
          *step++ = make_float2(carried(dot), w.factors[g].x * x.factors[g].x);
          if (HAS_MINIMUM) *step++ = make_float2(w.factors[g].y, x.factors[g].y);
        }
      }
    }
    SYNC();
    if (THREAD < kFewRows) {
      const int count = STEPS * min((int)kFewUnits, width - first);
      UNROLL_SOME for (int i = 0; i < count; ++i) {
        const float2 step = steps[THREAD][i];
        sum = fused(step.x, step.y, sum);
      }
    }
    SYNC();
  }
  if (THREAD < kFewRows) write_product(addends, out, p, n, first_row + THREAD, sum);
}

// A tile holds four units of each row at a time. The gap after them spreads rows over the banks.
enum { kTileUnits = 4, kPitch = 2 * kTileUnits + 1 };

// A warp multiplies 16 rows by 8 inputs at a time, and each thread gets four of the results. They
// are dealt as NVIDIA's tensor cores deal them, so that all else is the same without those.
FUNCTION int row_of_result(int i) { return THREAD % 32 / 4 + i / 2 * 8; }
FUNCTION int input_of_result(int i) { return THREAD % 4 * 2 + i % 2; }

/// The integer sums of the group at `w` in the first row, and at `x` in the first input.
FUNCTION void dot_group(IN_SHARED const uint4* w, IN_SHARED const uint4* x, int* dots) {
#if __CUDA_ARCH__ >= 800
  const int word = THREAD % 32 / 4 * kPitch * 4 + THREAD % 4;
  const uint* upper = (const uint*)w + word;
  const uint* lower = upper + 8 * kPitch * 4;
  const uint* input = (const uint*)x + word;
#if GROUPS == 2
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"
      : "=r"(dots[0]), "=r"(dots[1]), "=r"(dots[2]), "=r"(dots[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(input[0]), "r"(CARRIER_BITS));
#else
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%10,%10,%10,%10};"
      : "=r"(dots[0]), "=r"(dots[1]), "=r"(dots[2]), "=r"(dots[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[4]), "r"(lower[4]), "r"(input[0]), "r"(input[4]),
        "r"(CARRIER_BITS));
#endif
#else
  ALWAYS_UNROLL for (int i = 0; i < 4; ++i) {
    IN_SHARED const uint4* row = w + row_of_result(i) * kPitch;
    IN_SHARED const uint4* input = x + input_of_result(i) * kPitch;
    dots[i] = dot_bytes(row[0], input[0], CARRIER_BITS);
    if (GROUPS == 1) dots[i] = dot_bytes(row[1], input[1], dots[i]);
  }
#endif
}

/// The block unpacks a few units of its rows and inputs into shared memory, and each of its four
/// warps then multiplies half of the rows by half of the inputs.
KERNEL multiply_many(PRODUCT_BUFFERS, struct ProductArguments p) {
  SHARED uint4 w_bytes[kTile * kPitch];
  SHARED uint4 x_bytes[kTile * kPitch];
  SHARED float2 w_factors[kTileUnits * GROUPS][kTile];
  SHARED float2 x_factors[kTileUnits * GROUPS][kTile];
  const int head = product_in_tile(order, p, 0);
  const int width = head < 0 ? 0 : p.columns / kUnit;
  const int first_row = BLOCK / p.tiles * kTile;
  const long slice = (long)slice_of(choices, p, max(head, 0)) * p.rows;
  const int warp_row = THREAD / 32 % 2 * 32;
  const int warp_input = THREAD / 64 * 32;
  const int own_unit = THREAD % kTileUnits;

  // Past an edge a thread repeats another row, input or unit, and nobody uses the result.
  long w_starts[2];
  int x_starts[2];
  struct Packed next_w[2];
  struct Unit next_x[2];
  UNROLL for (int h = 0; h < 2; ++h) {
    const int i = THREAD / kTileUnits + 32 * h;
    w_starts[h] = (slice + min(first_row + i, p.rows - 1)) * width;
    x_starts[h] = max(product_in_tile(order, p, i), 0) / p.sharing * width;
    next_w[h] = fetch(weights, p, w_starts[h] + max(min(own_unit, width - 1), 0));
    next_x[h] = fetch_input(inputs, p, x_starts[h] + max(min(own_unit, width - 1), 0));
  }
  int input_groups = 0;
  UNROLL for (int j = 0; j < 4; ++j) {
    input_groups += product_in_tile(order, p, warp_input + 8 * j) >= 0;
  }

  float sums[4][2][4];
  UNROLL for (int i = 0; i < 32; ++i) sums[i / 8][i / 4 % 2][i % 4] = 0.0f;

  for (int first = 0; first < width; first += kTileUnits) {
    UNROLL for (int h = 0; h < 2; ++h) {
      const int i = THREAD / kTileUnits + 32 * h;
      const struct Unit w = unpack(next_w[h]);
      ALWAYS_UNROLL for (int b = 0; b < 2; ++b) {
        w_bytes[i * kPitch + 2 * own_unit + b] = w.bytes[b];
        x_bytes[i * kPitch + 2 * own_unit + b] = next_x[h].bytes[b];
      }
      ALWAYS_UNROLL for (int g = 0; g < GROUPS; ++g) {
        w_factors[GROUPS * own_unit + g][i] = w.factors[g];
        x_factors[GROUPS * own_unit + g][i] = next_x[h].factors[g];
      }
      const int ahead = min(first + kTileUnits + own_unit, width - 1);
      next_w[h] = fetch(weights, p, w_starts[h] + ahead);
      next_x[h] = fetch_input(inputs, p, x_starts[h] + ahead);
    }
    SYNC();
    for (int g = 0; g < GROUPS * min((int)kTileUnits, width - first); ++g) {
      UNROLL for (int j = 0; j < 4; ++j) {
        if (j >= input_groups) break;
        UNROLL for (int m = 0; m < 2; ++m) {
          const int row = warp_row + 16 * m;
          const int input = warp_input + 8 * j;
          int dots[4];
          const int start = 2 / GROUPS * g;
          dot_group(&w_bytes[row * kPitch + start], &x_bytes[input * kPitch + start], dots);
          ALWAYS_UNROLL for (int i = 0; i < 4; ++i) {
            const float2 w = w_factors[g][row + row_of_result(i)];
            const float2 x = x_factors[g][input + input_of_result(i)];
            const float sum = fused(carried(dots[i]), w.x * x.x, sums[j][m][i]);
            sums[j][m][i] = HAS_MINIMUM ? fused(w.y, x.y, sum) : sum;
          }
        }
      }
    }
    SYNC();
  }
  UNROLL for (int i = 0; i < 32; ++i) {
    const int n = product_in_tile(order, p, warp_input + i / 8 * 8 + input_of_result(i % 4));
    const int row = first_row + warp_row + i / 4 % 2 * 16 + row_of_result(i % 4);
    write_product(addends, out, p, n, row, sums[i / 8][i / 4 % 2][i % 4]);
  }
}
