#include <algorithm>

#include "engine/exact/ops.h"
#include "kernels/quantised_cache.h"

namespace kvgraft::engine::exact {
namespace {

using kernels::Product;

/// With a stack of matrices, as MLA has one for each head, each serves an equal run of the input's.
void multiply(Pass& pass, const ggml_tensor& node) {
  const int64_t slices = node.src[0]->ne[2];
  const ggml_tensor& input = *node.src[1];
  std::vector<Product> products(row_count(node));
  for (size_t n = 0; n < products.size(); ++n) {
    const RowIndex index = nth_row(node, n);
    products[n] = {static_cast<size_t>(index.i2 * slices / node.ne[2]), row(input, index).data(),
                   row(node, index).data()};
  }
  if (slices > 1) std::ranges::stable_sort(products, {}, &Product::slice);
  pass.weights.matrix(pass.pool, *node.src[0]).multiply(pass.pool, products);
}

/// node[token][choice] = experts[ids[token][choice]] input[token][choice, or 0 if shared]
void multiply_by_experts(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& experts = *node.src[0];
  const ggml_tensor& input = *node.src[1];
  std::vector<Product> products(row_count(node));
  for (size_t n = 0; n < products.size(); ++n) {
    const RowIndex index = nth_row(node, n);
    const int64_t expert =
        checked_index(element<int32_t>(*node.src[2], index.i1, {index.i2}), experts, 2);
    products[n] = {static_cast<size_t>(expert), row(input, repeated(input, index)).data(),
                   row(node, index).data()};
  }
  std::ranges::stable_sort(products, {}, &Product::slice);
  pass.weights.matrix(pass.pool, experts).multiply(pass.pool, products);
}

/// llama.cpp turns heads so on their way into a quantised cache, and back.
void multiply_by_hadamard(Pass& pass, const ggml_tensor& node) {
  pass.for_each_row(node, [&](RowIndex i) {
    std::ranges::copy(row(*node.src[1], i), row(node, i).begin());
    kernels::hadamard(row(node, i));
  });
}

}  // namespace

Op find_matrix_op(const ggml_tensor& node) {
  if (node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) return nullptr;
  if (node.op == GGML_OP_MUL_MAT && parameter<int32_t>(node, 1) == GGML_HINT_SRC0_IS_HADAMARD) {
    return has_rows_of(node.src[1]) ? multiply_by_hadamard : nullptr;
  }
  if (!PackedWeights::accepts(*node.src[0]) || !has_rows_of(node.src[1])) return nullptr;
  return node.op == GGML_OP_MUL_MAT_ID ? multiply_by_experts : multiply;
}

}  // namespace kvgraft::engine::exact
