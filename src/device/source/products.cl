// What the products with quantised and with float weights share.
//
// Product n is a slice of the matrix times the input n / sharing. A block takes some rows of one
// slice, and a tile of products. Each program is compiled for one TYPE of weights and one SCALE: a
// tile has that many times kTileRows and kTileInputs, or at scale 0 one input.

#include "prelude.cl"

#define PRODUCT_BUFFERS                                                                       \
  GLOBAL const uint4 *weights, GLOBAL const uint4 *twin_weights, GLOBAL const uint4 *inputs,  \
      GLOBAL const int *choices, GLOBAL const int *order, GLOBAL const float *addends,        \
      GLOBAL float *out

enum { kInputs = SCALE == 0 ? 1 : SCALE * kTileInputs };

FUNCTION int slice_of(GLOBAL const int* choices, struct ProductArguments p, int n) {
  if (p.choice_count == 0) return 0;
  const int slice = choices[p.choices + n / p.choice_count * p.choice_stride + n % p.choice_count];
  return min(max(slice, 0), p.slices - 1);
}

/// The product in place `i` of this block's tile, or -1. The empty places of a tile are its last.
FUNCTION int product_in_tile(GLOBAL const int* order, struct ProductArguments p, int i) {
  const int place = BLOCK % p.tiles * kInputs + i;
  if (SCALE != 0 && p.choice_count != 0) return order[place];
  return place < p.count ? place : -1;
}

FUNCTION bool is_twin(struct ProductArguments p) { return BLOCK / p.tiles >= p.row_blocks; }

FUNCTION int first_row_of(struct ProductArguments p) {
  return (BLOCK / p.tiles - (is_twin(p) ? p.row_blocks : 0)) * p.block_rows;
}

/// Begins a kernel, and gives its first product. Which expert that takes is an earlier kernel's
/// result; other weights can be fetched before those kernels end.
FUNCTION int begin_products(GLOBAL const int* order, struct ProductArguments p) {
  let_next_start();
  if (p.choice_count != 0) await_previous();
  return product_in_tile(order, p, 0);
}

/// With nothing to add it is -0, which alone leaves every float as it is.
FUNCTION float addend_of(GLOBAL const float* addends, struct ProductArguments p, int n, int row) {
  if (p.addend < 0 || n < 0 || row >= p.rows) return -0.0f;
  return addends[p.addend + n * p.addend_stride + row];
}

FUNCTION void write_product(GLOBAL float* out, struct ProductArguments p, int n, int row,
                            float sum) {
  if (n >= 0 && row < p.rows) out[(long)n * p.rows + row] = sum;
}
