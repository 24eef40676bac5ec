#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "kernels/thread_pool.h"

namespace kvgraft::kernels {

/// GGUF's weight formats that have a kernel of their own, and all the others.
enum class WeightType { F32, F16, BF16, Q8_0, Q4_0, Q5_0, Q4_K, Q5_K, Q6_K, Other };

/// A stack of matrices as GGUF lays them out: [slices][rows][columns].
struct Weights {
  WeightType type = WeightType::F32;
  const std::byte* data = nullptr;
  size_t slices = 1;
  size_t rows = 0;
  size_t columns = 0;
  size_t row_bytes = 0;
  /// For `Other`: writes one row as floats. It may be called from several threads.
  std::function<void(const std::byte* row, float* out)> decode;
};

/// output[rows] = matrix[slice] input[columns].
struct Product {
  size_t slice = 0;
  const float* input = nullptr;
  float* output = nullptr;
};

/// Weights laid out for the current instruction set. Those of type `Other` are not packed, but
/// decoded from their source on each use.
class Matrix {
 public:
  /// The bytes of storage that packing `weights` takes.
  static size_t packed_size(const Weights& weights);

  /// Packs `weights` into `storage`, which must outlive this. `on_packed` is told of each run of
  /// source bytes that is no longer needed, so that the two copies never both fill memory.
  Matrix(ThreadPool& pool, Weights weights, std::span<std::byte> storage,
         const std::function<void(std::span<const std::byte>)>& on_packed = nullptr);

  /// Computes `products`, which must be sorted by slice. Each output depends on its own input
  /// alone, to the last bit.
  void multiply(ThreadPool& pool, std::span<const Product> products) const;

 private:
  Weights weights_;
  std::byte* packed_;
};

}  // namespace kvgraft::kernels
