// What the products with quantised and with float weights share, and the kernels that prepare them.
//
// Product n is a slice of the matrix times the input n / sharing. Each kind of matrix has two
// kernels: `multiply_few` takes one product in a block, and is bound by memory; `multiply_many`
// takes a tile of them.

#define PRODUCT_BUFFERS                                                               \
  GLOBAL const uint4 *weights, GLOBAL const uint4 *inputs, GLOBAL const int *choices, \
      GLOBAL const int *order, GLOBAL const float *addends, GLOBAL float *out

FUNCTION int slice_of(GLOBAL const int* choices, struct ProductArguments p, int n) {
  if (p.choice_count == 0) return 0;
  const int slice = choices[p.choices + n / p.choice_count * p.choice_stride + n % p.choice_count];
  return min(max(slice, 0), p.slices - 1);
}

/// The product in place `i` of this block's tile, or -1. The empty places of a tile are its last.
FUNCTION int product_in_tile(GLOBAL const int* order, struct ProductArguments p, int i) {
  const int place = BLOCK % p.tiles * kTile + i;
  if (p.choice_count != 0) return order[place];
  return place < p.count ? place : -1;
}

FUNCTION void write_product(GLOBAL const float* addends, GLOBAL float* out,
                            struct ProductArguments p, int n, int row, float sum) {
  if (n < 0 || row >= p.rows) return;
  if (p.addend >= 0) sum += addends[p.addend + n * p.addend_stride + row];
  out[p.output + (long)n * p.rows + row] = sum;
}

FUNCTION int input_units(struct ProductArguments p) {
  return p.count / p.sharing * (p.columns / kUnit);
}

#ifndef TYPE

/// Deals the products into tiles that each take one slice. Their order within a slice is left to
/// chance, since no product depends on another. One block.
KERNEL deal_products(GLOBAL const int* choices, GLOBAL int* order, struct ProductArguments p) {
  SHARED int next[kMostExperts];
  for (int i = THREAD; i < p.slices; i += kThreads) next[i] = 0;
  for (int i = THREAD; i < p.tiles * kTile; i += kThreads) order[i] = -1;
  SYNC_ALL();
  for (int n = THREAD; n < p.count; n += kThreads) count_in(&next[slice_of(choices, p, n)]);
  SYNC();
  if (THREAD == 0) {
    int start = 0;
    for (int slice = 0; slice < p.slices; ++slice) {
      const int count = next[slice];
      next[slice] = start;
      start += pieces(count, kTile) * kTile;
    }
  }
  SYNC();
  for (int n = THREAD; n < p.count; n += kThreads) {
    order[count_in(&next[slice_of(choices, p, n)])] = n;
  }
}

/// Rounds the inputs to bytes, a thread for each unit. `out` gets all the units' bytes, and then
/// two factors for each group: its scale t, and -t times the sum of its bytes.
KERNEL round_inputs(GLOBAL const float* x, GLOBAL uint4* out, struct ProductArguments p) {
  const int width = p.columns / kUnit;
  const int units = input_units(p);
  const int unit = BLOCK * kThreads + THREAD;
  if (unit >= units) return;
  GLOBAL const float* from = x + row_at(p.input, unit / width) + unit % width * kUnit;
  float values[kUnit];
  float tops[2] = {0.0f, 0.0f};
  UNROLL for (int i = 0; i < kUnit; ++i) {
    values[i] = from[i];
    tops[i / 16] = greater(tops[i / 16], magnitude(values[i]));
  }
  if (p.group == kUnit) tops[0] = tops[1] = greater(tops[0], tops[1]);
  GLOBAL float2* factors = (GLOBAL float2*)(out + 2L * units) + unit * (kUnit / p.group);
  int sum = 0;
  UNROLL for (int h = 0; h < 2; ++h) {
    const float inverse = tops[h] > 1e-30f ? 127.0f / tops[h] : 0.0f;
    uint words[4] = {0, 0, 0, 0};
    UNROLL for (int i = 0; i < 16; ++i) {
      const int code = nearest(values[16 * h + i] * inverse);
      sum += code;
      words[i / 4] |= (uint)(code & 255) << (i % 4 * 8);
    }
    out[2L * unit + h] = make_uint4(words[0], words[1], words[2], words[3]);
    if (h == 0 && p.group == kUnit) continue;
    const float t = tops[h] / 127.0f;
    *factors++ = make_float2(t, -t * (float)sum);
    sum = 0;
  }
}

#endif
