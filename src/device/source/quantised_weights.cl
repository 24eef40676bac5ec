// Reads the weights of one TYPE, from the planes that packing.h describes.

#include "prelude.cl"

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

/// 32 weights, as they lie in memory.
struct Packed {
  uint4 low[2];
  uint high[3];
  uint factor, super;
};

/// 32 signed bytes, and the factors s and m of each group.
struct Unit {
  uint4 bytes[2];
  float2 factors[GROUPS];
};

/// Where one panel begins in each plane.
struct Planes {
  GLOBAL const uint4* low;
  GLOBAL const uint* high;
  GLOBAL const ushort* factors;
  GLOBAL const uint* supers;
};

FUNCTION struct Planes planes_from(GLOBAL const uint4* weights, struct ProductArguments p,
                                   long panel) {
  GLOBAL const char* bytes = (GLOBAL const char*)weights;
  const long place = panel * (p.columns / kUnit) * kPanel;
  const struct Planes planes = {weights + LOW_BITS / 4 * place,
                                (GLOBAL const uint*)(bytes + p.high) + HIGH_BITS * place,
                                (GLOBAL const ushort*)(bytes + p.factors) + place,
                                (GLOBAL const uint*)(bytes + p.supers) + place / 8};
  return planes;
}

/// `unit` counts on through the panels that follow the first.
FUNCTION struct Packed fetch(struct Planes planes, uint unit, uint row) {
  const uint place = unit * kPanel + row;
  struct Packed w;
  ALWAYS_UNROLL for (int i = 0; i < LOW_BITS / 4; ++i) {
    w.low[i] = (planes.low + LOW_BITS / 4 * place)[i];
  }
  ALWAYS_UNROLL for (int i = 0; i < HIGH_BITS; ++i) {
    w.high[i] = (planes.high + HIGH_BITS * place)[i];
  }
  w.factor = planes.factors[place];
  w.super = HAS_SUPER ? planes.supers[unit / 8 * kPanel + row] : 0;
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
