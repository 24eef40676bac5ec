// Products with float weights. A block goes along its rows in rounds, and fetches each round into
// registers while it works on the one before. A thread takes rows that lie 32 apart, and a warp
// takes a quarter of the inputs.

#include "products.cl"

enum {
  kOwnRows = SCALE == 0 ? 1 : SCALE,
  kOwnInputs = (kInputs + 3) / 4,
  kRows = SCALE == 0 ? kLoneFloatRows : SCALE * kTileRows,
  kOwnPieces = 8,
  kRoundsAhead = 4,
  kPieces = kOwnPieces * kThreads / kRows,  // Of a row, in a round.
};

#include "chains.cl"

enum { kColumns = kPieces * kPieceValues, kOwnValues = kInputs * kColumns / kThreads };

// Past an edge of the matrix a thread repeats the last row or piece, and nobody uses the result.
FUNCTION void fetch_weights(GLOBAL const uint4* weights, int rows, int width, int first,
                            uint4* next) {
  UNROLL for (int k = 0; k < kOwnPieces; ++k) {
    const int piece = min(first + own_column(k, kPieces), width - 1);
    next[k] = weights[min(own_row(k, kPieces), rows - 1) * width + piece];
  }
}

/// A lone input goes through a round sooner than memory can answer, so the cache is asked earlier.
FUNCTION void prefetch_round(GLOBAL const uint4* weights, int rows, int width, int first) {
  const int piece = first + THREAD % (kPieces / 8) * 8;
  if (SCALE != 0 || piece >= width) return;
  prefetch_line(weights + min(THREAD / (kPieces / 8), rows - 1) * width + piece);
}

// The weights that pad a row are +0, so an input of -0 makes their steps change nothing.
FUNCTION void fetch_inputs(GLOBAL const float* inputs, IN_SHARED const int* starts, int columns,
                           int first, float* next) {
  UNROLL for (int k = 0; k < kOwnValues; ++k) {
    const int column = first * kPieceValues + own_column(k, kColumns);
    next[k] = column < columns ? inputs[starts[own_row(k, kColumns)] + column] : -0.0f;
  }
}

KERNEL_FOR(SCALE == 0 ? 4 : 2) multiply(PRODUCT_BUFFERS, struct ProductArguments p) {
  SHARED uint4 w[kRows][kPieces + 1];
  SHARED float x[kInputs * kColumns];
  SHARED int starts[kInputs];
  SHARED int products[kInputs];
  const int head = begin_products(order, p);
  const int width = head < 0 ? 0 : pieces(p.columns, kPieceValues);
  const int first_row = first_row_of(p);
  if (is_twin(p)) weights = twin_weights;
  out += is_twin(p) ? p.twin_output : p.output;
  const int first_own_row = THREAD % 32;
  const int first_own_input = THREAD / 32 * kOwnInputs;
  const bool has_results = SCALE != 0 || THREAD < kRows;
  GLOBAL const float* floats = (GLOBAL const float*)inputs + p.input.offset;
  weights += ((long)slice_of(choices, p, max(head, 0)) * p.rows + first_row) * width;

  uint4 next_w[kOwnPieces];
  float next_x[kOwnValues];
  if (width > 0) fetch_weights(weights, p.rows - first_row, width, 0, next_w);
  for (int round = 1; round < kRoundsAhead; ++round) {
    prefetch_round(weights, p.rows - first_row, width, round * kPieces);
  }
  if (THREAD < kInputs) {
    products[THREAD] = product_in_tile(order, p, THREAD);
    starts[THREAD] = row_at(p.input, max(products[THREAD], 0) / p.sharing) - p.input.offset;
  }
  float sums[kOwnInputs * kOwnRows];
  UNROLL for (int i = 0; i < kOwnInputs * kOwnRows; ++i) sums[i] = 0.0f;
  SYNC();
  await_previous();
  fetch_inputs(floats, starts, p.columns, 0, next_x);

  for (int first = 0; first < width; first += kPieces) {
    UNROLL for (int k = 0; k < kOwnPieces; ++k) {
      w[own_row(k, kPieces)][own_column(k, kPieces)] = next_w[k];
    }
    UNROLL for (int k = 0; k < kOwnValues; ++k) x[THREAD + k * kThreads] = next_x[k];
    if (first + kPieces < width) {
      prefetch_round(weights, p.rows - first_row, width, first + kRoundsAhead * kPieces);
      fetch_weights(weights, p.rows - first_row, width, first + kPieces, next_w);
      fetch_inputs(floats, starts, p.columns, first + kPieces, next_x);
    }
    SYNC();
    if (has_results) {
      extend_chains(w[first_own_row], 32 * (kPieces + 1), &x[first_own_input * kColumns], kColumns,
                    min((int)kPieces, width - first), sums);
    }
    SYNC();
  }

  // All the loads come first, since the addends may lie where the results go.
  if (!has_results) return;
  UNROLL for (int i = 0; i < kOwnInputs * kOwnRows; ++i) {
    const int row = first_row + first_own_row + i % kOwnRows * 32;
    sums[i] += addend_of(addends, p, products[first_own_input + i / kOwnRows], row);
  }
  UNROLL for (int i = 0; i < kOwnInputs * kOwnRows; ++i) {
    const int row = first_row + first_own_row + i % kOwnRows * 32;
    write_product(out, p, products[first_own_input + i / kOwnRows], row, sums[i]);
  }
}
