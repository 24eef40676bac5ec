// What the host and the kernels must agree on. This compiles as C++, CUDA and OpenCL C, in all of
// which `long` has 64 bits.

#ifndef ON_DEVICE
#pragma once
namespace kvgraft::device {
#endif

enum {
  kThreads = 128,       // In every block.
  kUnit = 32,           // Quantised weights and inputs are laid out in units of this many.
  kFewRows = 8,         // Of a quantised matrix, in a block that multiplies one input.
  kFewFloatRows = 16,   // The same of a float matrix.
  kTile = 64,           // Rows, and also inputs, in a block that multiplies many inputs.
  kMostExperts = 1024,  // In a stack of matrices.
  kChunk = 128,         // Positions that attention sums by themselves.
  kQueries = 8,         // In a block of attention.
};

/// A tensor in a buffer, innermost dimension first. The offset and the strides count elements.
struct View {
  long offset;
  long stride[4];
  int size[4];
};

enum MapOp {
  kCopy,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kScale,
  kClamp,
  kSilu,
  kGelu,
  kSigmoid,
  kTanh
};

struct MapArguments {
  struct View a, b, out;
  int op;
  int has_b;
  float first, second;
};

enum ReduceOp { kSum, kMean, kRmsNorm, kL2Norm };

struct RowArguments {
  struct View x, out;
  long gain;  // The offset of a row that multiplies each result, or -1.
  int op;
  float parameter;
};

struct MoveArguments {
  struct View from, places, to;
  long journal;
  int to_halves;
};

struct RotateArguments {
  struct View x, out;
  int pairs;
  int adjacent;
};

struct ProductArguments {
  struct View input;
  long high, factors, supers;  // Where these planes of a quantised matrix start, in bytes.
  long choices, choice_stride;
  long output;
  long addend, addend_stride;  // The offset is -1 if nothing is added.
  int rows, columns, slices;
  int count;         // Of products.
  int sharing;       // How many products in a row take the same input.
  int choice_count;  // Slices for each token; 0 if the matrix is not a stack.
  int tiles;         // Of products.
  int group;         // Inputs that share a scale.
};

struct AttentionArguments {
  struct View queries, keys, values;
  long output;
  int ring;
  int splits;  // Unless 0, a block takes one chunk, and a tile of queries has this many blocks.
  float scale, soft_cap;
};

#ifndef ON_DEVICE
}  // namespace kvgraft::device
#endif
