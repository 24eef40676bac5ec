#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "kernels/codebook.h"
#include "kernels/panel.h"
#include "kernels/thread_pool.h"

namespace kvgraft::kernels {

/// A stack of matrices as GGUF lays them out: [slices][rows][columns].
struct Weights {
  WeightType type = WeightType::F32;
  const std::byte* data = nullptr;
  size_t slices = 1;
  size_t rows = 0;
  size_t columns = 0;
  size_t row_bytes = 0;
  Decoder decode;                      ///< For `Other`.
  const Codebook* codebook = nullptr;  ///< For the types that need one.
};

/// Weights laid out for the current instruction set. Those of type `Other` are not packed, but
/// decoded from their source on each use.
class Matrix {
 public:
  using Bytes = std::span<const std::byte>;

  /// The bytes that packing `weights` makes.
  static size_t packed_size(const Weights& weights);

  /// Packs `weights` a few megabytes at a time, so that the two forms never both fill memory.
  /// `take(packed, source)` is given each piece in order, and the bytes that it was made of.
  static void pack(ThreadPool& pool, const Weights& weights,
                   const std::function<void(Bytes packed, Bytes source)>& take);

  /// `packed` is what `pack` made of `weights`. It must outlive this.
  Matrix(Weights weights, const std::byte* packed)
      : weights_(std::move(weights)), packed_(packed, packed_size(weights_)) {}

  const Weights& weights() const { return weights_; }
  Bytes packed() const { return packed_; }

  /// Computes `products`, which must be sorted by slice. Each output depends on its own input
  /// alone, to the last bit.
  void multiply(ThreadPool& pool, std::span<const Product> products) const;

 private:
  Weights weights_;
  Bytes packed_;
};

struct Multiplication {
  const Matrix* matrix;
  std::span<const Product> products;
};

/// Does what `Matrix::multiply` does, for matrices whose products differ in their outputs alone.
/// They share one rounding of the inputs, and one loop of the pool. `next` is as for `run`.
void multiply_together(ThreadPool& pool, std::span<const Multiplication> all,
                       Matrix::Bytes next = {});

}  // namespace kvgraft::kernels
