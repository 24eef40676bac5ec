#pragma once

#include <map>
#include <vector>

#include "engine/exact/packed_weights.h"
#include "engine/exact/tensor.h"
#include "kernels/attention.h"
#include "kernels/rope.h"
#include "kernels/thread_pool.h"

/// ggml's ops in terms of our kernels.
namespace kvgraft::engine::exact {

/// What the ops of one run of a graph share.
struct Pass {
  struct Rotations {
    kernels::Rope rope;
    const ggml_tensor* positions;
    kernels::Rotations table;
  };

  /// A product that was computed before its turn.
  struct Early {
    const ggml_tensor* node;
    const float* outputs;
  };

  kernels::ThreadPool& pool;
  PackedWeights& weights;
  /// Whether embeddings stay in memory once read. They may where the matrices lie on a device.
  bool keeps_embeddings = false;
  /// The nodes that follow the current one, as far as an op may compute them early.
  std::span<ggml_tensor* const> ahead;
  std::vector<Early> early;
  /// Made by the first layer that needs them, and used by the rest.
  std::vector<Rotations> rotations;
  std::map<const ggml_tensor*, std::vector<kernels::Window>> windows_by_mask;

  /// Calls `use(index)` for each row of `tensor`, on all threads.
  template <class Use>
  void for_each_row(const ggml_tensor& tensor, const Use& use) {
    pool.for_each_run(row_count(tensor), extent(tensor, 0), [&](size_t first, size_t end) {
      for (RowIndex i = nth_row(tensor, first); first < end; ++first, i = next_row(tensor, i))
        use(i);
    });
  }
};

/// The parameters of a ROPE node.
kernels::Rope rope_of(const ggml_tensor& node);
/// What each token of an attention node sees, as [stream][token].
const std::vector<kernels::Window>& windows_for(Pass& pass, const ggml_tensor& node);

using Op = void (*)(Pass& pass, const ggml_tensor& node);

// Each returns the function that computes `node`. It returns null for the op of another family,
// and for a variant of its own that it does not cover.

/// Ops that compute each row from the matching rows of their sources.
Op find_row_op(const ggml_tensor& node);
/// Ops that copy, gather and scatter.
Op find_move_op(const ggml_tensor& node);
/// Products with weights.
Op find_matrix_op(const ggml_tensor& node);
/// Ops that know of positions: rotation and attention.
Op find_sequence_op(const ggml_tensor& node);
/// Ops that carry a state from token to token.
Op find_recurrent_op(const ggml_tensor& node);

inline Op find_op(const ggml_tensor& node) {
  for (const auto find :
       {find_matrix_op, find_row_op, find_move_op, find_sequence_op, find_recurrent_op}) {
    if (const Op op = find(node)) return op;
  }
  return nullptr;
}

}  // namespace kvgraft::engine::exact
