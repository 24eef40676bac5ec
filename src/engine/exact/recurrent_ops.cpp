#include <algorithm>

#include "engine/exact/ops.h"
#include "kernels/recurrent.h"
#include "kernels/rows.h"

namespace kvgraft::engine::exact {
namespace {

/// Inputs are [sequence][channel][history and tokens], and node is [sequence][token][channel].
void convolve(Pass& pass, const ggml_tensor& node) {
  pass.for_each_row(*node.src[0], [&](RowIndex i) {
    kernels::convolve(row(*node.src[0], i), row(*node.src[1], {i.i1}),
                      &element<float>(node, i.i1, {0, i.i2}), node.nb[1] / sizeof(float));
  });
}

// Several snapshots of the state, for llama.cpp's own rollback, are not covered.
bool covers_delta_net(const ggml_tensor& node) {
  return std::all_of(node.src, node.src + 6, [](const ggml_tensor* s) { return has_rows_of(s); }) &&
         node.src[0]->ne[0] == node.src[2]->ne[0] && node.src[5]->ne[1] == 1;
}

/// Sources are [sequence][token][head][size]. Node holds the outputs in that shape, and then each
/// head's new state. llama.cpp only moves that state, so its layout is the kernel's own.
void delta_net(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& values = *node.src[2];
  const size_t size = extent(values, 0);
  const size_t heads = extent(values, 1);
  const size_t tokens = extent(values, 2);
  const std::span<float> all(static_cast<float*>(node.data), ggml_nelements(&node));
  const std::span<float> states = all.subspan(row_count(values) * size);

  pass.pool.run(extent(values, 3) * heads, [&](size_t task) {
    const auto sequence = static_cast<int64_t>(task / heads);
    const size_t head = task % heads;
    const std::span<float> state = states.subspan(task * size * size, size * size);
    std::copy_n(&row(*node.src[5], {0, sequence})[head * state.size()], state.size(),
                state.begin());
    for (size_t token = 0; token < tokens; ++token) {
      const auto source = [&](int which) {
        const RowIndex i{static_cast<int64_t>(head), static_cast<int64_t>(token), sequence};
        return row(*node.src[which], repeated(*node.src[which], i));
      };
      kernels::delta_step({source(0), source(1), source(2), source(3), source(4)[0]}, state,
                          all.subspan(((sequence * tokens + token) * heads + head) * size, size));
    }
  });
}

// Mamba 1, whose every state decays at a rate of its own, is not covered.
bool covers_scan(const ggml_tensor& node) {
  return std::all_of(node.src, node.src + 6, [](const ggml_tensor* s) { return has_rows_of(s); }) &&
         ggml_is_contiguous(node.src[0]) && node.src[3]->ne[0] == 1;
}

/// Mamba 2. The sources are all slots' states, x, the time steps, A, B, C and each sequence's slot.
/// Node is laid out as for `delta_net`, and here too the state's layout is the kernel's own.
void scan(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& old_states = *node.src[0];
  const ggml_tensor& inputs = *node.src[1];
  const size_t size = extent(inputs, 0);
  const size_t state_size = size * extent(old_states, 0);
  const int64_t heads = inputs.ne[1];
  const int64_t tokens = inputs.ne[2];
  const std::span<float> all(static_cast<float*>(node.data), ggml_nelements(&node));

  pass.pool.run(extent(inputs, 3) * heads, [&](size_t task) {
    const int64_t sequence = static_cast<int64_t>(task) / heads;
    const int64_t head = static_cast<int64_t>(task) % heads;
    const int64_t slot = checked_index(row<int32_t>(*node.src[6], {})[sequence], old_states, 3);
    const std::span<float> state =
        all.subspan(row_count(inputs) * size + task * state_size, state_size);
    std::copy_n(row(old_states, {0, head, slot}).data(), state_size, state.begin());
    for (int64_t token = 0; token < tokens; ++token) {
      const RowIndex group{head / (heads / node.src[4]->ne[1]), token, sequence};
      kernels::ScanStep step{.input = row(inputs, {head, token, sequence}),
                             .writer = row(*node.src[4], group),
                             .reader = row(*node.src[5], group),
                             .time = element<float>(*node.src[2], head, {token, sequence}),
                             .rate = element<float>(*node.src[3], 0, {head})};
      kernels::activate(kernels::Activation::Softplus, {&step.time, 1}, {}, {&step.time, 1});
      kernels::scan_step(step, state,
                         all.subspan(((sequence * tokens + token) * heads + head) * size, size));
    }
  });
}

}  // namespace

Op find_recurrent_op(const ggml_tensor& node) {
  switch (node.op) {
    case GGML_OP_SSM_CONV:
      return has_rows_of(node.src[0]) && has_rows_of(node.src[1]) ? convolve : nullptr;
    case GGML_OP_GATED_DELTA_NET:
      return covers_delta_net(node) ? delta_net : nullptr;
    case GGML_OP_SSM_SCAN:
      return covers_scan(node) ? scan : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace kvgraft::engine::exact
