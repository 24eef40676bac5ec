#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "engine/cached_bytes.h"
#include "engine/model.h"
#include "kernels/matmul.h"

struct ggml_tensor;

namespace kvgraft::engine::exact {

/// A model's matrices in the kernels' layout.
///
/// The pages of the mapped model file are let go as they are packed, so that resident memory holds
/// the weights once. The mapping stays valid for what is still read from it, such as embeddings.
class PackedWeights {
 public:
  /// Given the `model` whose weights these are, `prepare` shares them with other processes.
  explicit PackedWeights(const Model* model = nullptr) : model_(model) {}

  /// Whether `tensor` is a matrix, or a stack of them, among the model's weights.
  static bool accepts(const ggml_tensor& tensor);

  /// Gets ready all the matrices that a graph multiplies by. It voids what `matrix` returned.
  void prepare(kernels::ThreadPool& pool, std::span<ggml_tensor* const> nodes);

  /// Call this after the graph. It throws if the shared matrices were overwritten meanwhile, and
  /// the next `prepare` then makes them again.
  void finish() const;

  /// Makes the shared matrices again, if `matrix` has met damage and the cache can be written. The
  /// graph must be one with logits, since others lack a matrix.
  void mend(kernels::ThreadPool& pool, std::span<ggml_tensor* const> nodes);

  /// A shared one may be used for `products` alone, whose slices are checked the first time. A
  /// matrix that is damaged, or was not prepared, is packed now in private memory.
  const kernels::Matrix& matrix(kernels::ThreadPool& pool, const ggml_tensor& tensor,
                                std::span<const kernels::Product> products = {});

  /// Checks a little more of the shared matrices, on this thread. False if all are checked.
  bool verify_more();

  /// Where a matrix lies, for fetching it ahead. Empty if it was not prepared.
  kernels::Matrix::Bytes unchecked_bytes(const ggml_tensor& tensor) const;

  /// Says that `rows` of `table` have been read as they lie in the model's file.
  void note_reading(const ggml_tensor& table, size_t rows);

  /// Lets go of the pages of `tensor`, if it lies in the mapped file. Its bytes stay readable.
  static void release(const ggml_tensor& tensor);

 private:
  using Tensors = std::span<const ggml_tensor* const>;
  /// A tensor's data, columns and rows. Each graph makes its views afresh.
  using Place = std::tuple<const void*, size_t, size_t>;

  struct Packed {
    kernels::Matrix matrix;
    size_t storage;
  };

  static Place place_of(const ggml_tensor& tensor);
  kernels::Weights weights_of(const ggml_tensor& tensor);
  void add(kernels::ThreadPool& pool, Tensors tensors, bool shared);
  void forget();

  const Model* model_;
  std::vector<CachedBytes> storage_;
  std::map<kernels::WeightType, kernels::Codebook> codebooks_;
  std::map<const void*, size_t> rows_read_;  ///< Of each table, since it was released.
  std::map<Place, Packed> matrices_;
  size_t verified_ = 0;  ///< Bytes of the first storage that `verify_more` has been through.
  bool met_damage_ = false;
  bool has_mended_ = false;
};

}  // namespace kvgraft::engine::exact
