// Products with quantised weights.
//
// An output is a chain of fused steps, one or two for each group of its row, in order. The integer
// sums inside the steps may be computed anywhere. A block goes along its rows in rounds of kUnits
// units, and fetches each round into registers while it works on the one before.

#include "products.cl"
#include "quantised_weights.cl"

enum {
  kRows = SCALE == 0 ? kPanel : SCALE * kTileRows,
  kUnits = SCALE == 0 ? kLoneUnits : 4 * kThreads / kRows,
  kGroups = GROUPS * kUnits,
  kPitch = 2 * kUnits + 1,  // Of a row in shared memory. The gap spreads rows over the banks.
  kFactorPitch = SCALE == 0 ? 1 : kInputs + 2,
  kOwnUnits = kRows * kUnits / kThreads,
  kOwnPieces = kInputs * 2 * kUnits / kThreads,
  kOwnFactors = kInputs * kGroups / kThreads,
};

/// A thread's share of a round. Neighbours fetch neighbours in memory.
struct Round {
  struct Packed weights[kOwnUnits];
  uint4 pieces[kOwnPieces];
  float2 factors[kOwnFactors];
};

/// The inputs of a round, in shared memory.
struct Inputs {
  uint4 pieces[kInputs][kPitch];
  float2 factors[kGroups][kFactorPitch];
  int products[kInputs];
  int starts[kInputs];  // The first unit of each product's input.
};

FUNCTION int own_unit(int k) { return THREAD / kPanel % kUnits + k * kThreads / kPanel % kUnits; }
FUNCTION int own_panel(int k) { return own_row(k, kPanel * kUnits); }

// Past an edge of the matrix a thread repeats the last panel or unit, and nobody uses the result.
FUNCTION void fetch_weights(struct Planes planes, int panels, int width, int first,
                            struct Round* next) {
  UNROLL for (int k = 0; k < kOwnUnits; ++k) {
    if (SCALE == 0 && first + k * (kThreads / kPanel) >= width) break;
    const int unit = min(own_panel(k), panels - 1) * width + min(first + own_unit(k), width - 1);
    next->weights[k] = fetch(planes, unit, THREAD % kPanel);
  }
}

/// A lone input starts again for each panel of the round.
FUNCTION int inside(int i, int size) { return SCALE == 0 ? wrapped(i, size) : min(i, size - 1); }

FUNCTION void fetch_inputs(GLOBAL const uint4* inputs, GLOBAL const float2* factors, int width,
                           int first, IN_SHARED const struct Inputs* x, struct Round* next) {
  UNROLL for (int k = 0; k < kOwnPieces; ++k) {
    const int piece = inside(2 * first + own_column(k, 2 * kUnits), 2 * width);
    next->pieces[k] = inputs[2 * x->starts[own_row(k, 2 * kUnits)] + piece];
  }
  UNROLL for (int k = 0; k < kOwnFactors; ++k) {
    const int group = inside(GROUPS * first + own_column(k, kGroups), GROUPS * width);
    next->factors[k] = factors[GROUPS * x->starts[own_row(k, kGroups)] + group];
  }
}

FUNCTION void stage_inputs(const struct Round* next, IN_SHARED struct Inputs* x) {
  UNROLL for (int k = 0; k < kOwnPieces; ++k) {
    x->pieces[own_row(k, 2 * kUnits)][own_column(k, 2 * kUnits)] = next->pieces[k];
  }
  UNROLL for (int k = 0; k < kOwnFactors; ++k) {
    x->factors[own_column(k, kGroups)][own_row(k, kGroups)] = next->factors[k];
  }
}

/// An integer sum that began as CARRIER_BITS, as a float.
FUNCTION float carried(int sum) { return from_bits((uint)sum) - CARRIER; }

#if SCALE == 0
#include "one_input.cl"
#else
#include "many_inputs.cl"
#endif

KERNEL_FOR(kResidentBlocks) multiply(PRODUCT_BUFFERS, struct ProductArguments p) {
  SHARED struct Inputs x;
  SHARED struct Weights w;
  const int head = begin_products(order, p);
  const int width = head < 0 ? 0 : p.columns / kUnit;
  const int first_row = first_row_of(p);
  if (is_twin(p)) weights = twin_weights;
  out += is_twin(p) ? p.twin_output : p.output;
  const int panels = pieces(min(p.block_rows, p.rows - first_row), kPanel);
  // To a block with one input, its panels are one long row.
  const int length = SCALE == 0 ? panels * width : width;
  const struct Planes planes = planes_from(
      weights, p, slice_of(choices, p, max(head, 0)) * pieces(p.rows, kPanel) + first_row / kPanel);
  GLOBAL const float2* factors =
      (GLOBAL const float2*)(inputs + 2L * (p.count / p.sharing) * width);

  struct Round next;
  if (width > 0) fetch_weights(planes, panels, length, 0, &next);
  if (THREAD < kInputs) {
    x.products[THREAD] = product_in_tile(order, p, THREAD);
    x.starts[THREAD] = max(x.products[THREAD], 0) / p.sharing * width;
  }
  float sums[kOwnResults];
  UNROLL for (int i = 0; i < kOwnResults; ++i) sums[i] = 0.0f;
  SYNC();
  await_previous();
  if (width > 0) fetch_inputs(inputs, factors, width, 0, &x, &next);

  for (int first = 0; first < width; first += kUnits) {
    stage_round(&next, length - first, &x, &w);
    if (first + kUnits < width) {
      fetch_weights(planes, panels, width, first + kUnits, &next);
      fetch_inputs(inputs, factors, width, first + kUnits, &x, &next);
    }
    SYNC();
    if (has_results(panels)) take_steps(&x, &w, min((int)kUnits, width - first), sums);
    SYNC();
  }

  // All the loads come first, since the addends may lie where the results go.
  if (!has_results(panels)) return;
  UNROLL for (int i = 0; i < kOwnResults; ++i) {
    sums[i] += addend_of(addends, p, x.products[input_of_result(i)], first_row + row_of_result(i));
  }
  UNROLL for (int i = 0; i < kOwnResults; ++i) {
    write_product(out, p, x.products[input_of_result(i)], first_row + row_of_result(i), sums[i]);
  }
}
