#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/exact/ops.h"
#include "kernels/rows.h"

namespace kvgraft::engine::exact {
namespace {

using kernels::Activation;
using kernels::Arithmetic;
using In = std::span<const float>;
using Out = std::span<float>;

/// Computes each row of `node` from the same row of its first source.
template <class Kernel>
void map_rows(Pass& pass, const ggml_tensor& node, const Kernel& kernel) {
  const ggml_tensor& source = *node.src[0];
  pass.for_each_row(source, [&](RowIndex i) { kernel(row(source, i), row(node, i)); });
}

template <Arithmetic kOp>
void combine(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& b = *node.src[1];
  pass.for_each_row(node, [&](RowIndex i) {
    kernels::combine(kOp, row(*node.src[0], i), row(b, repeated(b, i)), row(node, i));
  });
}

template <Activation kF>
void activate(Pass& pass, const ggml_tensor& node) {
  map_rows(pass, node, [](In x, Out out) { kernels::activate(kF, x, {}, out); });
}

/// node[token][choice] = source[token][choice] + biases[ids[token][choice]]
void add_expert_biases(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& biases = *node.src[1];
  pass.for_each_row(node, [&](RowIndex i) {
    const int64_t expert = checked_index(element<int32_t>(*node.src[2], i.i1, {i.i2}), biases);
    kernels::combine(Arithmetic::Add, row(*node.src[0], i), row(biases, {expert}), row(node, i));
  });
}

void square(Pass& pass, const ggml_tensor& node) {
  map_rows(pass, node, [](In x, Out out) { kernels::combine(Arithmetic::Multiply, x, x, out); });
}

/// A gated unit takes two sources, or the two halves of one.
template <class Kernel>
void map_gates(Pass& pass, const ggml_tensor& node, const Kernel& kernel) {
  const bool swapped = parameter<int32_t>(node, 1) != 0;
  pass.for_each_row(node, [&](RowIndex i) {
    const Out out = row(node, i);
    const In x = row(*node.src[0], i);
    if (node.src[1] != nullptr) return kernel(x, row(*node.src[1], i), out);
    const In first = x.first(out.size());
    const In last = x.last(out.size());
    kernel(swapped ? last : first, swapped ? first : last, out);
  });
}

template <Activation kF>
void gate(Pass& pass, const ggml_tensor& node) {
  map_gates(pass, node, [](In x, In gain, Out out) { kernels::activate(kF, x, gain, out); });
}

void gate_with_clamps(Pass& pass, const ggml_tensor& node) {
  map_gates(pass, node, [&](In x, In gain, Out out) {
    kernels::clamped_swiglu(x, gain, parameter<float>(node, 2), parameter<float>(node, 3), out);
  });
}

/// An op with one parameter, such as an epsilon.
template <void (*kKernel)(In, float, Out)>
void normalise(Pass& pass, const ggml_tensor& node) {
  map_rows(pass, node, [&](In x, Out out) { kKernel(x, parameter<float>(node, 0), out); });
}

void scale(Pass& pass, const ggml_tensor& node) {
  const auto factor = parameter<float>(node, 0);
  const auto bias = parameter<float>(node, 1);
  map_rows(pass, node, [&](In x, Out out) {
    // llama.cpp clears recurrent state by scaling it with 0. No NaN or sign may survive that.
    if (factor == 0) {
      std::ranges::fill(out, bias);
      return;
    }
    kernels::combine(Arithmetic::Multiply, x, {&factor, 1}, out);
    if (bias != 0) kernels::combine(Arithmetic::Add, out, {&bias, 1}, out);
  });
}

void clamp(Pass& pass, const ggml_tensor& node) {
  map_rows(pass, node, [&](In x, Out out) {
    std::ranges::transform(x, out.begin(), [&](float v) {
      return std::max(std::min(v, parameter<float>(node, 1)), parameter<float>(node, 0));
    });
  });
}

void sum_rows(Pass& pass, const ggml_tensor& node) {
  map_rows(pass, node, [](In x, Out out) { out[0] = kernels::sum(x); });
}

/// Ties keep their order, so that no library's sort decides which expert runs.
void argsort(Pass& pass, const ggml_tensor& node) {
  const float sign = parameter<int32_t>(node, 0) == GGML_SORT_ORDER_ASC ? 1 : -1;
  pass.for_each_row(node, [&](RowIndex i) {
    const In x = row(*node.src[0], i);
    const std::span<int32_t> order = row<int32_t>(node, i);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](int32_t j) { return std::isnan(x[j]) ? INFINITY : sign * x[j]; });
  });
}

template <Arithmetic kOp>
Op find_combination(const ggml_tensor& node) {
  const ggml_tensor* b = node.src[1];
  return has_rows_of(b) && (b->ne[0] == 1 || b->ne[0] == node.ne[0]) ? combine<kOp> : nullptr;
}

Op find_activation(const ggml_tensor& node) {
  switch (ggml_get_unary_op(&node)) {
    case GGML_UNARY_OP_SILU:
      return activate<Activation::Silu>;
    case GGML_UNARY_OP_GELU:
      return activate<Activation::Gelu>;
    case GGML_UNARY_OP_SIGMOID:
      return activate<Activation::Sigmoid>;
    case GGML_UNARY_OP_TANH:
      return activate<Activation::Tanh>;
    case GGML_UNARY_OP_RELU:
      return activate<Activation::Relu>;
    case GGML_UNARY_OP_SOFTPLUS:
      return activate<Activation::Softplus>;
    default:
      return nullptr;
  }
}

Op find_gate(const ggml_tensor& node) {
  if (node.src[1] != nullptr && !has_rows_of(node.src[1])) return nullptr;
  if (ggml_get_glu_op(&node) == GGML_GLU_OP_SWIGLU) return gate<Activation::Silu>;
  if (ggml_get_glu_op(&node) == GGML_GLU_OP_SWIGLU_OAI) return gate_with_clamps;
  return ggml_get_glu_op(&node) == GGML_GLU_OP_GEGLU ? gate<Activation::Gelu> : nullptr;
}

}  // namespace

Op find_row_op(const ggml_tensor& node) {
  if (!has_rows_of(node.src[0])) return nullptr;
  if (node.op == GGML_OP_ARGSORT) return argsort;
  if (!has_rows_of(&node)) return nullptr;
  switch (node.op) {
    case GGML_OP_ADD:
      return find_combination<Arithmetic::Add>(node);
    case GGML_OP_SUB:
      return find_combination<Arithmetic::Subtract>(node);
    case GGML_OP_MUL:
      return find_combination<Arithmetic::Multiply>(node);
    case GGML_OP_DIV:
      return find_combination<Arithmetic::Divide>(node);
    case GGML_OP_ADD_ID:
      return has_rows_of(node.src[1]) ? add_expert_biases : nullptr;
    case GGML_OP_SQR:
      return square;
    case GGML_OP_UNARY:
      return find_activation(node);
    case GGML_OP_GLU:
      return find_gate(node);
    case GGML_OP_RMS_NORM:
      return normalise<kernels::rms_norm>;
    case GGML_OP_NORM:
      return normalise<kernels::layer_norm>;
    case GGML_OP_L2_NORM:
      return normalise<kernels::l2_norm>;
    case GGML_OP_SOFT_MAX:  // With a mask it is attention, whose rows grow with the batch.
      return node.src[1] == nullptr && node.src[2] == nullptr ? normalise<kernels::softmax>
                                                              : nullptr;
    case GGML_OP_SCALE:
      return scale;
    case GGML_OP_CLAMP:
      return clamp;
    case GGML_OP_SUM_ROWS:
      return sum_rows;
    default:
      return nullptr;
  }
}

}  // namespace kvgraft::engine::exact
