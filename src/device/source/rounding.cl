// Rounds the inputs of quantised products to bytes. The kernels that make such inputs end with
// this, which saves a launch and a pass over memory.
//
// A rounded tensor holds the bytes of all its units, and then two floats for each group: its scale
// t, and -t times the sum of its bytes.

#include "prelude.cl"

/// Where value `i` waits in shared memory. A gap after each unit spreads the units over the banks.
#define STAGED_AT(i) ((i) + (i) / kUnit)

/// Rounds `count` staged values, which are the tensor's from `first` on: a thread for each unit.
FUNCTION void round_staged(IN_SHARED const float* staged, int count, long first,
                           struct Rounding rounding, GLOBAL uint4* out) {
  if (rounding.group == 0 || THREAD >= count / kUnit) return;
  const bool whole = rounding.group == kUnit;
  const long unit = first / kUnit + THREAD;
  float values[kUnit];
  float tops[2] = {0.0f, 0.0f};
  UNROLL for (int i = 0; i < kUnit; ++i) {
    values[i] = staged[THREAD * STAGED_AT(kUnit) + i];
    tops[i / 16] = fmax(tops[i / 16], fabs(values[i]));
  }
  if (whole) tops[0] = tops[1] = fmax(tops[0], tops[1]);
  GLOBAL float2* factors = (GLOBAL float2*)(out + 2L * rounding.units) + (whole ? unit : 2 * unit);
  int sum = 0;
  UNROLL for (int h = 0; h < 2; ++h) {
    const float inverse = tops[h] > 1e-30f ? 127.0f / tops[h] : 0.0f;
    uint words[4] = {0, 0, 0, 0};
    UNROLL for (int i = 0; i < 16; ++i) {
      words[i / 4] |= (to_bits(values[16 * h + i] * inverse + CARRIER) & 255) << (i % 4 * 8);
    }
    const uint4 bytes = make_uint4(words[0], words[1], words[2], words[3]);
    out[2 * unit + h] = bytes;
    sum = dot_bytes(bytes, make_uint4(0x01010101, 0x01010101, 0x01010101, 0x01010101), sum);
    if (h == 0 && whole) continue;
    const float t = tops[h] / 127.0f;
    *factors++ = make_float2(t, -t * (float)sum);
    sum = 0;
  }
}
