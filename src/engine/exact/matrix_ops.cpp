#include <algorithm>

#include "engine/exact/ops.h"
#include "kernels/quantised_cache.h"
#include "kernels/scratch.h"

namespace kvgraft::engine::exact {
namespace {

using kernels::Matrix;
using kernels::Product;
using Nodes = std::span<ggml_tensor* const>;

void multiply(Pass& pass, const ggml_tensor& node);

/// With a stack of matrices, as MLA has one for each head, each serves an equal run of the input's.
/// With experts, node[token][choice] = experts[ids[token][choice]] input[token][choice, or 0].
std::vector<Product> products_of(const ggml_tensor& node, float* outputs) {
  const ggml_tensor& weights = *node.src[0];
  const ggml_tensor& input = *node.src[1];
  std::vector<Product> products(row_count(node));
  for (size_t n = 0; n < products.size(); ++n) {
    const RowIndex index = nth_row(node, n);
    const int64_t slice =
        node.op == GGML_OP_MUL_MAT_ID
            ? checked_index(element<int32_t>(*node.src[2], index.i1, {index.i2}), weights, 2)
            : index.i2 * weights.ne[2] / node.ne[2];
    products[n] = {static_cast<size_t>(slice), row(input, repeated(input, index)).data(),
                   outputs + n * extent(node, 0)};
  }
  if (weights.ne[2] > 1) std::ranges::stable_sort(products, {}, &Product::slice);
  return products;
}

/// `node`, and the products soon after it that take the same input, as q, k and v do.
std::vector<const ggml_tensor*> with_siblings(const ggml_tensor& node, Nodes ahead) {
  constexpr size_t kReach = 12;
  const ggml_tensor* input = node.src[1];
  std::vector<const ggml_tensor*> nodes = {&node};
  for (const ggml_tensor* later : ahead.first(std::min(kReach, ahead.size()))) {
    if (later->view_src == &whole_of(*input)) break;  // It writes to the input.
    if (later->op == node.op && later->src[1] == input && later->src[2] == node.src[2] &&
        later->src[0]->ne[2] == node.src[0]->ne[2] && find_matrix_op(*later) == multiply) {
      nodes.push_back(later);
    }
  }
  return nodes;
}

/// The weights of the first products in `ahead` that are not `done`, as far as they lie together.
Matrix::Bytes next_weights(const Pass& pass, std::span<const ggml_tensor* const> done) {
  const auto next = std::ranges::find_if(pass.ahead, [&](const ggml_tensor* node) {
    return node->op == GGML_OP_MUL_MAT && std::ranges::find(done, node) == done.end();
  });
  if (next == pass.ahead.end()) return {};
  Matrix::Bytes all;
  for (const ggml_tensor* node : with_siblings(**next, {next + 1, pass.ahead.end()})) {
    const Matrix::Bytes more = pass.weights.unchecked_bytes(*node->src[0]);
    if (!all.empty() && more.data() != all.data() + all.size()) break;
    all = {more.data() - all.size(), all.size() + more.size()};
  }
  return all;
}

/// Until a sibling's turn comes, its memory may hold another tensor. It is then computed into
/// spare memory, and copied.
void multiply(Pass& pass, const ggml_tensor& node) {
  const auto early = std::ranges::find(pass.early, &node, &Pass::Early::node);
  if (early != pass.early.end()) {
    if (early->outputs != node.data) {
      const size_t width = extent(node, 0);
      pass.pool.for_each(row_count(node), width, [&](size_t n) {
        std::copy_n(early->outputs + n * width, width, row(node, nth_row(node, n)).data());
      });
    }
    pass.early.erase(early);
    return;
  }
  const auto nodes = with_siblings(node, pass.early.empty() ? pass.ahead : Nodes());
  thread_local std::vector<kernels::Scratch> spares;
  spares.resize(std::max(spares.size(), nodes.size()));
  std::vector<std::vector<Product>> products(nodes.size());
  std::vector<kernels::Multiplication> all(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const bool is_free = i == 0 || pass.ahead[i - 1] == nodes[i];
    auto* outputs = is_free ? static_cast<float*>(nodes[i]->data)
                            : spares[i].reserve<float>(ggml_nelements(nodes[i]));
    if (i > 0) pass.early.push_back({nodes[i], outputs});
    products[i] = products_of(*nodes[i], outputs);
    all[i] = {&pass.weights.matrix(pass.pool, *nodes[i]->src[0], products[i]), products[i]};
  }
  kernels::multiply_together(pass.pool, all, next_weights(pass, nodes));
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
  return PackedWeights::accepts(*node.src[0]) && has_rows_of(node.src[1]) ? multiply : nullptr;
}

}  // namespace kvgraft::engine::exact
