// Dot products of floats in shared memory, for float weights and for attention's scores. Each is
// one chain of fused steps along its row, so no sum is split, and tensor cores cannot help.
//
// The file that includes this one names the TYPE of the rows, and a thread's kOwnRows and
// kOwnInputs. Rows lie as in memory, in pieces of 16 bytes.

#define F32 1
#define F16 2
#define BF16 3

enum { kPieceValues = TYPE == F32 ? 4 : 8 };

FUNCTION float widen(uint4 piece, int i) {
  const uint words[4] = {piece.x, piece.y, piece.z, piece.w};
  if (TYPE == F32) return from_bits(words[i]);
  const uint bits = words[i / 2] >> i % 2 * 16;
  return TYPE == F16 ? from_half((ushort)bits) : from_bits(bits << 16);
}

/// Takes `sums`, as [input][row], through `count` more pieces of the rows.
FUNCTION void extend_chains(IN_SHARED const uint4* rows, int row_gap, IN_SHARED const float* inputs,
                            int input_gap, int count, float* sums) {
  UNROLL_BY(kOwnRows * kOwnInputs > 8 ? 1 : kOwnInputs == 1 ? 16 : 8)
  for (int piece = 0; piece < count; ++piece) {
    float w[kOwnRows][kPieceValues];
    UNROLL for (int r = 0; r < kOwnRows; ++r) {
      const uint4 bits = rows[r * row_gap + piece];
      ALWAYS_UNROLL for (int c = 0; c < kPieceValues; ++c) w[r][c] = widen(bits, c);
    }
    UNROLL for (int i = 0; i < kOwnInputs; ++i) {
      ALWAYS_UNROLL for (int c = 0; c < kPieceValues; ++c) {
        const float x = inputs[i * input_gap + piece * kPieceValues + c];
        ALWAYS_UNROLL for (int r = 0; r < kOwnRows; ++r) {
          sums[i * kOwnRows + r] = fused(x, w[r][c], sums[i * kOwnRows + r]);
        }
      }
    }
  }
}
