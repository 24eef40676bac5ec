#pragma once

#include <ggml.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/error.h"

/// Typed access to ggml's tensors, whose dimensions run from the innermost out.
namespace kvgraft::engine::exact {

/// Names a row by its three outer indices.
struct RowIndex {
  int64_t i1 = 0;
  int64_t i2 = 0;
  int64_t i3 = 0;
};

inline size_t extent(const ggml_tensor& tensor, int dimension) {
  return static_cast<size_t>(tensor.ne[dimension]);
}

inline size_t row_count(const ggml_tensor& tensor) {
  return extent(tensor, 1) * extent(tensor, 2) * extent(tensor, 3);
}

inline RowIndex nth_row(const ggml_tensor& tensor, size_t n) {
  const auto i = static_cast<int64_t>(n);
  return {i % tensor.ne[1], i / tensor.ne[1] % tensor.ne[2], i / (tensor.ne[1] * tensor.ne[2])};
}

inline RowIndex next_row(const ggml_tensor& tensor, RowIndex index) {
  if (index.i1 + 1 < tensor.ne[1]) return {index.i1 + 1, index.i2, index.i3};
  if (index.i2 + 1 < tensor.ne[2]) return {0, index.i2 + 1, index.i3};
  return {0, 0, index.i3 + 1};
}

/// The row that stands at `index` when `tensor` is repeated to fill a larger shape.
inline RowIndex repeated(const ggml_tensor& tensor, RowIndex index) {
  return {index.i1 % tensor.ne[1], index.i2 % tensor.ne[2], index.i3 % tensor.ne[3]};
}

/// The tensor that owns the memory of `tensor`.
inline const ggml_tensor& whole_of(const ggml_tensor& tensor) {
  return tensor.view_src != nullptr ? *tensor.view_src : tensor;  // NOLINT(*-const-ref-from-*)
}

/// `index`, which the model has computed, if it lies within that dimension of `tensor`.
inline int64_t checked_index(int64_t index, const ggml_tensor& tensor, int dimension = 1) {
  if (index < 0 || index >= tensor.ne[dimension]) {
    fail(ErrorKind::InvalidInput, "the model asks for item {} of {}, which has {}", index,
         tensor.name, tensor.ne[dimension]);
  }
  return index;
}

template <class T>
T& element(const ggml_tensor& tensor, int64_t i0, RowIndex index) {
  return *reinterpret_cast<T*>(static_cast<std::byte*>(tensor.data) + i0 * tensor.nb[0] +
                               index.i1 * tensor.nb[1] + index.i2 * tensor.nb[2] +
                               index.i3 * tensor.nb[3]);
}

/// A row of a tensor whose rows are dense.
template <class T = float>
std::span<T> row(const ggml_tensor& tensor, RowIndex index) {
  return {&element<T>(tensor, 0, index), extent(tensor, 0)};
}

/// Whether `tensor` exists, is of `type`, and has no gaps within a row.
inline bool has_rows_of(const ggml_tensor* tensor, ggml_type type = GGML_TYPE_F32) {
  return tensor != nullptr && tensor->type == type &&
         (tensor->ne[0] == 1 || tensor->nb[0] == ggml_type_size(type));
}

template <class T>
T parameter(const ggml_tensor& node, size_t index) {
  return std::bit_cast<T>(node.op_params[index]);
}

}  // namespace kvgraft::engine::exact
