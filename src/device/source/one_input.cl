// The part of quantised_products.cl for one input, which is bound by memory. All threads turn
// weights into the factors of steps, and one thread for each row then takes those steps.
// A block takes one panel, or as many short ones as fill one round.

enum { kOwnResults = 1, kResidentBlocks = 4, kSteps = GROUPS * (1 + HAS_MINIMUM) };

/// The two factors of each step.
struct Weights {
  float2 steps[kUnits][kPanel][kSteps];
};

FUNCTION bool has_results(int panels) { return THREAD < panels * kPanel; }
FUNCTION int row_of_result(int i) { return THREAD; }
FUNCTION int input_of_result(int i) { return 0; }

FUNCTION void stage_round(const struct Round* next, int count, IN_SHARED struct Inputs* x,
                          IN_SHARED struct Weights* w) {
  stage_inputs(next, x);
  SYNC();
  UNROLL for (int k = 0; k < kOwnUnits; ++k) {
    if (k * (kThreads / kPanel) >= count) break;
    const int unit = own_unit(k);
    const struct Unit own = unpack(next->weights[k]);
    IN_SHARED float2* step = w->steps[unit][THREAD % kPanel];
    ALWAYS_UNROLL for (int g = 0; g < GROUPS; ++g) {
      const float2 input = x->factors[GROUPS * unit + g][0];
      int dot = dot_bytes(own.bytes[g], x->pieces[0][2 * unit + g], CARRIER_BITS);
      if (GROUPS == 1) dot = dot_bytes(own.bytes[1], x->pieces[0][2 * unit + 1], dot);
      *step++ = make_float2(carried(dot), own.factors[g].x * input.x);
      if (HAS_MINIMUM) *step++ = make_float2(own.factors[g].y, input.y);
    }
  }
}

FUNCTION void take_steps(IN_SHARED const struct Inputs* x, IN_SHARED const struct Weights* w,
                         int count, float* sum) {
  UNROLL_BY(32) for (int unit = 0; unit < count; ++unit) {
    ALWAYS_UNROLL for (int i = 0; i < kSteps; ++i) {
      const float2 step = w->steps[THREAD / kPanel * count + unit][THREAD % kPanel][i];
      *sum = fused(step.x, step.y, *sum);
    }
  }
}
