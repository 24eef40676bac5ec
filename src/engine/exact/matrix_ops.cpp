#include <algorithm>

#include "base/error.h"
#include "engine/exact/ops.h"
#include "kernels/quantised_cache.h"

namespace kvgraft::engine::exact {
namespace {

using kernels::Product;

void multiply(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& input = *node.src[1];
  std::vector<Product> products(row_count(node));
  for (size_t n = 0; n < products.size(); ++n) {
    const RowIndex index = nth_row(node, n);
    products[n] = {0, row(input, index).data(), row(node, index).data()};
  }
  pass.weights.matrix(pass.pool, *node.src[0]).multiply(pass.pool, products);
}

/// node[token][choice] = experts[ids[token][choice]] input[token][choice, or 0 if shared]
void multiply_by_experts(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& experts = *node.src[0];
  const ggml_tensor& input = *node.src[1];
  std::vector<Product> products(row_count(node));
  for (size_t n = 0; n < products.size(); ++n) {
    const RowIndex index = nth_row(node, n);
    const int32_t expert = element<int32_t>(*node.src[2], index.i1, {index.i2});
    if (expert < 0 || expert >= experts.ne[2]) {
      fail(ErrorKind::InvalidInput, "the model chose expert {}, which it does not have", expert);
    }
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
  if (node.op == GGML_OP_MUL_MAT_ID) return multiply_by_experts;
  return node.src[0]->ne[2] == 1 ? multiply : nullptr;
}

}  // namespace kvgraft::engine::exact
