#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "base/buffer.h"
#include "kernels/matmul.h"

struct ggml_tensor;

namespace kvgraft::engine::exact {

/// A model's matrices in the kernels' layout, each packed when it is first used.
///
/// The pages of the mapped model file are let go as they are packed, so that resident memory holds
/// the weights once. The mapping stays valid for what is still read from it, such as embeddings.
class PackedWeights {
 public:
  /// Whether `tensor` is a matrix, or a stack of them, among the model's weights.
  static bool accepts(const ggml_tensor& tensor);

  const kernels::Matrix& matrix(kernels::ThreadPool& pool, const ggml_tensor& tensor);

  /// Lets go of the pages of `tensor`, if it lies in the mapped file. Its bytes stay readable.
  static void release(const ggml_tensor& tensor);

 private:
  /// Cuts memory from slabs of huge pages: decoding reads all weights for each token.
  std::span<std::byte> allocate(size_t size);

  std::vector<Buffer> slabs_;
  std::span<std::byte> free_;
  std::map<std::tuple<const void*, size_t, size_t>, kernels::Matrix> matrices_;
};

}  // namespace kvgraft::engine::exact
