// Products with float weights, compiled once for each TYPE. An output is one chain of fused steps
// along its row, so no sum is split, and tensor cores cannot help.

#define F32 1
#define F16 2
#define BF16 3

FUNCTION float widen(uint bits) {
  return TYPE == F16 ? from_half((ushort)bits) : from_bits(bits << 16);
}

/// Copies the eight weights from 8 * `eight` on to `to`, `stride` apart.
FUNCTION void stage(GLOBAL const uint4* weights, long eight, IN_SHARED float* to, int stride) {
  UNROLL for (int h = 0; h < (TYPE == F32 ? 2 : 1); ++h) {
    const uint4 bits = weights[TYPE == F32 ? 2 * eight + h : eight];
    const uint words[4] = {bits.x, bits.y, bits.z, bits.w};
    UNROLL for (int i = 0; i < 4; ++i) {
      if (TYPE == F32) {
        to[(4 * h + i) * stride] = from_bits(words[i]);
      } else {
        to[2 * i * stride] = widen(words[i]);
        to[(2 * i + 1) * stride] = widen(words[i] >> 16);
      }
    }
  }
}

enum { kFewColumns = 256 };

/// A warp fetches along a row, and one thread for each row multiplies.
KERNEL multiply_few(PRODUCT_BUFFERS, struct ProductArguments p) {
  // Column c of a row lies at c % 8 * 32 + c / 8, so that a warp writes to 32 banks.
  SHARED float w[kFewFloatRows][kFewColumns + 1];
  SHARED float x[kFewColumns];
  const int n = BLOCK % p.count;
  const int first_row = BLOCK / p.count * kFewFloatRows;
  const int width = pieces(p.columns, 8);
  const long slice = (long)slice_of(choices, p, n) * p.rows;
  GLOBAL const float* input = (GLOBAL const float*)inputs + row_at(p.input, n / p.sharing);

  float sum = 0.0f;
  for (int first = 0; first < p.columns; first += kFewColumns) {
    const int count = min((int)kFewColumns, p.columns - first);
    const int eight = min(first / 8 + THREAD % 32, width - 1);
    UNROLL for (int r = 0; r < kFewFloatRows; r += 4) {
      const int row = r + THREAD / 32;
      const long start = (slice + min(first_row + row, p.rows - 1)) * width;
      stage(weights, start + eight, &w[row][THREAD % 32], 32);
    }
    for (int c = THREAD; c < count; c += kThreads) x[c] = input[first + c];
    SYNC();
    if (THREAD < kFewFloatRows) {
      UNROLL_SOME for (int c = 0; c < count; ++c) {
        sum = fused(x[c], w[THREAD][c % 8 * 32 + c / 8], sum);
      }
    }
    SYNC();
  }
  if (THREAD < kFewFloatRows) write_product(addends, out, p, n, first_row + THREAD, sum);
}

enum { kTileColumns = 32 };

/// A thread takes four rows and eight inputs of the tile.
KERNEL multiply_many(PRODUCT_BUFFERS, struct ProductArguments p) {
  SHARED float w[kTileColumns][kTile + 4];
  SHARED float x[kTileColumns][kTile + 4];
  SHARED long x_starts[kTile];
  const int head = product_in_tile(order, p, 0);
  const int columns = head < 0 ? 0 : p.columns;
  const int width = pieces(columns, 8);
  const int first_row = BLOCK / p.tiles * kTile;
  const long slice = (long)slice_of(choices, p, max(head, 0)) * p.rows;
  const int own_row = THREAD % 16 * 4;
  const int own_input = THREAD / 16 * 8;
  const bool busy = product_in_tile(order, p, own_input) >= 0;
  if (THREAD < kTile) {
    x_starts[THREAD] = row_at(p.input, max(product_in_tile(order, p, THREAD), 0) / p.sharing);
  }
  float sums[32];
  UNROLL for (int i = 0; i < 32; ++i) sums[i] = 0.0f;
  SYNC();

  for (int first = 0; first < columns; first += kTileColumns) {
    UNROLL for (int h = 0; h < 2; ++h) {
      const int row = THREAD / 4 + 32 * h;
      const long start = (slice + min(first_row + row, p.rows - 1)) * width;
      const int eight = min(first / 8 + THREAD % 4, width - 1);
      stage(weights, start + eight, &w[THREAD % 4 * 8][row], kTile + 4);
    }
    const int column = min(first + THREAD % 32, columns - 1);
    UNROLL for (int i = 0; i < kTile; i += 4) {
      const int input = i + THREAD / 32;
      x[THREAD % 32][input] = ((GLOBAL const float*)inputs)[x_starts[input] + column];
    }
    SYNC();
    const int count = busy ? min((int)kTileColumns, columns - first) : 0;
    UNROLL_SOME for (int c = 0; c < count; ++c) {
      ALWAYS_UNROLL for (int i = 0; i < 32; ++i) {
        sums[i] = fused(x[c][own_input + i / 4], w[c][own_row + i % 4], sums[i]);
      }
    }
    SYNC();
  }
  UNROLL for (int i = 0; i < 32; ++i) {
    const int n = product_in_tile(order, p, own_input + i / 4);
    write_product(addends, out, p, n, first_row + own_row + i % 4, sums[i]);
  }
}
