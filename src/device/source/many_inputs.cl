// The part of quantised_products.cl for a tile of inputs, which is bound by the float steps. The
// block unpacks a round of weights into shared memory, and each of its four warps multiplies half
// of the rows by half of the inputs, in patches of 16 rows by 8 inputs.

enum { kOwnResults = 4 * SCALE * SCALE, kResidentBlocks = SCALE == 4 ? 2 : 4 };

struct Weights {
  uint4 pieces[kRows][kPitch];
  float2 factors[kGroups][kRows + kPanel];
};

// A thread has four results of each patch. They are dealt as NVIDIA's tensor cores deal them, so
// that all else is the same without those.
FUNCTION bool has_results(int panels) { return true; }
FUNCTION int row_of_patch(int m) { return THREAD / 32 % 2 * (kRows / 2) + 16 * m; }
FUNCTION int input_of_patch(int j) { return THREAD / 64 * (kInputs / 2) + 8 * j; }
FUNCTION int row_in_patch(int i) { return THREAD % 32 / 4 + i % 4 / 2 * 8; }
FUNCTION int input_in_patch(int i) { return THREAD % 4 * 2 + i % 2; }
FUNCTION int row_of_result(int i) { return row_of_patch(i / 4 % SCALE) + row_in_patch(i); }
FUNCTION int input_of_result(int i) { return input_of_patch(i / 4 / SCALE) + input_in_patch(i); }

#if __CUDA_ARCH__ >= 800

typedef uint4 PatchRows;
typedef uint2 PatchInputs;

FUNCTION uint shared_address(const uint4* piece) { return (uint)__cvta_generic_to_shared(piece); }

/// One unit of 16 rows, from the first row's first piece on.
FUNCTION PatchRows load_rows(const uint4* first) {
  uint4 rows;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(rows.x), "=r"(rows.y), "=r"(rows.z), "=r"(rows.w)
               : "r"(shared_address(first + THREAD % 16 * kPitch + THREAD / 16 % 2)));
  return rows;
}

FUNCTION PatchInputs load_inputs(const uint4* first) {
  uint2 inputs;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
               : "=r"(inputs.x), "=r"(inputs.y)
               : "r"(shared_address(first + THREAD % 8 * kPitch + THREAD / 8 % 2)));
  return inputs;
}

/// The thread's four integer sums of group `g` of the unit.
FUNCTION void dot_patch(PatchRows w, PatchInputs x, int g, float* sums) {
  int dots[4];
#if GROUPS == 2
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"
      : "=r"(dots[0]), "=r"(dots[1]), "=r"(dots[2]), "=r"(dots[3])
      : "r"(g == 0 ? w.x : w.z), "r"(g == 0 ? w.y : w.w), "r"(g == 0 ? x.x : x.y), "r"(0));
#else
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%10,%10,%10,%10};"
      : "=r"(dots[0]), "=r"(dots[1]), "=r"(dots[2]), "=r"(dots[3])
      : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "r"(x.x), "r"(x.y), "r"(0));
#endif
  // These cards convert as fast as they add, and a sum from 0 reads four registers fewer.
  UNROLL for (int i = 0; i < 4; ++i) sums[i] = (float)dots[i];
}

#else

typedef IN_SHARED const uint4* PatchRows;
typedef IN_SHARED const uint4* PatchInputs;

FUNCTION PatchRows load_rows(IN_SHARED const uint4* first) { return first; }
FUNCTION PatchInputs load_inputs(IN_SHARED const uint4* first) { return first; }

FUNCTION void dot_patch(PatchRows w, PatchInputs x, int g, float* sums) {
  ALWAYS_UNROLL for (int i = 0; i < 4; ++i) {
    IN_SHARED const uint4* row = w + row_in_patch(i) * kPitch;
    IN_SHARED const uint4* input = x + input_in_patch(i) * kPitch;
    const int dot = dot_bytes(row[g], input[g], CARRIER_BITS);
    sums[i] = carried(GROUPS == 1 ? dot_bytes(row[1], input[1], dot) : dot);
  }
}

#endif

FUNCTION void stage_round(const struct Round* next, int count, IN_SHARED struct Inputs* x,
                          IN_SHARED struct Weights* w) {
  stage_inputs(next, x);
  UNROLL for (int k = 0; k < kOwnUnits; ++k) {
    const struct Unit own = unpack(next->weights[k]);
    const int row = own_panel(k) * kPanel + THREAD % kPanel;
    ALWAYS_UNROLL for (int h = 0; h < 2; ++h) w->pieces[row][2 * own_unit(k) + h] = own.bytes[h];
    ALWAYS_UNROLL for (int g = 0; g < GROUPS; ++g) {
      w->factors[GROUPS * own_unit(k) + g][row] = own.factors[g];
    }
  }
}

FUNCTION void take_unit(IN_SHARED const struct Inputs* x, IN_SHARED const struct Weights* w,
                        int unit, float* sums) {
  PatchRows rows[SCALE];
  PatchInputs inputs[SCALE];
  UNROLL for (int k = 0; k < SCALE; ++k) {
    rows[k] = load_rows(&w->pieces[row_of_patch(k)][2 * unit]);
    inputs[k] = load_inputs(&x->pieces[input_of_patch(k)][2 * unit]);
  }
  UNROLL for (int g = 0; g < GROUPS; ++g) {
    UNROLL for (int patch = 0; patch < SCALE * SCALE; ++patch) {
      float dots[4];
      dot_patch(rows[patch % SCALE], inputs[patch / SCALE], g, dots);
      ALWAYS_UNROLL for (int d = 0; d < 4; ++d) {
        const int i = 4 * patch + d;
        const float2 weight = w->factors[GROUPS * unit + g][row_of_result(i)];
        const float2 input = x->factors[GROUPS * unit + g][input_of_result(i)];
        sums[i] = fused(dots[d], weight.x * input.x, sums[i]);
        if (HAS_MINIMUM) sums[i] = fused(weight.y, input.y, sums[i]);
      }
    }
  }
}

FUNCTION void take_steps(IN_SHARED const struct Inputs* x, IN_SHARED const struct Weights* w,
                         int count, float* sums) {
  if (SCALE == 4 && GROUPS == 1 && count == kUnits) {
    // Here the registers suffice to load one unit while the one before is multiplied.
    UNROLL_BY(2) for (int unit = 0; unit < kUnits; ++unit) take_unit(x, w, unit, sums);
  } else {
    UNROLL_BY(SCALE == 4 ? 1 : 8 / SCALE) for (int unit = 0; unit < count; ++unit) {
      take_unit(x, w, unit, sums);
    }
  }
}
