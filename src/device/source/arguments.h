// What the host and the kernels must agree on. This compiles as C++, CUDA and OpenCL C, in all of
// which `long` has 64 bits. No struct has padding, because launches are compared by their bytes.

#ifndef ON_DEVICE
#pragma once
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
namespace kvgraft::device {
#endif

enum {
  kThreads = 128,       // In every block.
  kUnit = 32,           // Quantised weights and inputs are laid out in units of this many.
  kPanel = 8,           // Rows of a quantised matrix that lie interleaved.
  kLoneUnits = 128,     // That a block with one input takes at a time, from one panel or several.
  kLoneFloatRows = 16,  // Of a float matrix, in such a block.
  kTileRows = 32,       // Of a matrix, in a block of products at scale 1.
  kTileInputs = 16,     // In such a block.
  kMostExperts = 1024,  // In a stack of matrices.
  kMapped = 512,        // Elements of a row, in a block of `map`.
  kMostTerms = 12,      // That `add_terms` takes.
  kShortRow = 256,      // The longest that `reduce_short` takes.
  kChunk = 128,         // Positions that attention sums by themselves.
  kFewQueries = 4,      // In a block of attention at scale 0.
  kManyQueries = 32,    // The same at scale 1.
};

/// A tensor in a buffer, innermost dimension first. The offset and the strides count elements.
struct View {
  long offset;
  long stride[4];
  int size[4];
};

/// How a dense tensor is rounded for the quantised products that take it.
struct Rounding {
  int group;  // Values that share a scale, or 0 if it is not rounded.
  int units;  // In all its rows.
};

enum MapOp {
  kCopy,
  kRound,  // Writes nothing but the rounded bytes.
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
  struct Rounding rounding;
  int op;
  int has_b;
  float first, second;
};

/// Matrices in one buffer, whose rows have no gaps.
struct SumArguments {
  struct View out;
  long offsets[kMostTerms], strides[kMostTerms];
  long count;
};

enum ReduceOp { kSum, kMean, kRmsNorm, kL2Norm };

struct RowArguments {
  struct View x, out;
  struct Rounding rounding;
  long gain;  // The offset of a row that multiplies each result, or -1.
  int op;
  float parameter;
};

struct MoveArguments {
  struct View from, places, to;
  long journal;
  long to_halves;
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
  long twin_output;            // For a second matrix of the same shape, whose blocks come last.
  long addend, addend_stride;  // The offset is -1 if nothing is added.
  int rows, columns, slices;
  int count;         // Of products.
  int sharing;       // How many products in a row take the same input.
  int choice_count;  // Slices for each token; 0 if the matrix is not a stack.
  int tiles;         // Of products.
  int tile_inputs;   // Products in a tile.
  int block_rows;
  int row_blocks;  // That a tile needs for all the rows.
};

struct AttentionArguments {
  struct View queries, keys, values;
  struct Rounding rounding;
  long output;
  long aligned;  // Whether keys and values can be read eight at a time.
  int ring;
  int splits;  // Unless 0, a block takes one chunk, and a tile of queries has this many blocks.
  float scale, soft_cap;
};

#ifndef ON_DEVICE
}  // namespace kvgraft::device
#pragma GCC diagnostic pop
#endif
