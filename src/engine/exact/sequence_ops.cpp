#include <algorithm>

#include "base/error.h"
#include "engine/exact/ops.h"
#include "kernels/rows.h"

namespace kvgraft::engine::exact {
namespace {

using kernels::Half;
using kernels::Rope;
using kernels::Window;

bool covers_rope(const ggml_tensor& node) {
  const bool readable = has_rows_of(node.src[0]) || has_rows_of(node.src[0], GGML_TYPE_F16);
  if (!readable || parameter<int32_t>(node, 2) == GGML_ROPE_TYPE_VISION) return false;
  const Rope rope = rope_of(node);
  return rope.dims <= extent(node, 0) &&
         (node.src[2] == nullptr ||
          (has_rows_of(node.src[2]) && 2 * extent(*node.src[2], 0) >= rope.dims)) &&
         (rope.sections == Rope::Sections::None ||
          (std::ranges::min(rope.section_sizes) >= 0 && std::ranges::max(rope.section_sizes) > 0));
}

/// node[token][head][size]
void rotate(Pass& pass, const ggml_tensor& node) {
  const Rope rope = rope_of(node);
  const ggml_tensor* positions = node.src[1];
  auto known = std::ranges::find_if(pass.rotations, [&](const Pass::Rotations& rotations) {
    return rotations.rope == rope && rotations.positions == positions;
  });
  if (known == pass.rotations.end()) {
    known = pass.rotations.insert(
        known, {rope, positions, {rope, row<int32_t>(*positions, {}), on(pass.pool)}});
  }
  pass.for_each_row(node, [&](RowIndex i) {
    if (node.type == GGML_TYPE_F32)
      return known->table.apply(i.i2, row(*node.src[0], i), row(node, i));
    // Keys in the cache, which llama.cpp is moving to other positions.
    std::vector<float> head(extent(node, 0));
    ggml_fp16_to_fp32_row(row<Half>(*node.src[0], i).data(), head.data(), node.ne[0]);
    known->table.apply(i.i2, head, head);
    kernels::to_halves(head, row<Half>(node, i));
  });
}

/// The cells that a row of an attention mask leaves open. They must form one run, which in a ring
/// may go on from the first cell: its end then lies beyond the row's.
Window window_of(std::span<const Half> mask) {
  const auto open = [](Half bits) { return (bits & 0x7FFF) == 0; };
  const auto wrapped = open(mask.back()) ? std::ranges::find_if_not(mask, open) : mask.begin();
  if (wrapped == mask.end()) return {0, mask.size()};
  const auto first = std::find_if(wrapped, mask.end(), open);
  const auto end = std::find_if_not(first, mask.end(), open);
  if (std::any_of(end, mask.end(), open)) {
    fail(ErrorKind::Unavailable, "the attention cache is not in position order");
  }
  return {static_cast<size_t>(first - mask.begin()),
          static_cast<size_t>((end - mask.begin()) + (wrapped - mask.begin()))};
}

/// A position's cell is its remainder by the size of the ring, which is whole chunks. So cells
/// stand for positions, once they are counted on past the ring's end.
std::vector<Window> windows_of(Pass& pass, const ggml_tensor& mask, size_t streams, size_t tokens) {
  const size_t ring = extent(mask, 0);
  std::vector<Window> windows(streams * tokens);
  pass.pool.for_each(windows.size(), ring, [&](size_t n) {
    windows[n] = window_of(
        row<Half>(mask, {static_cast<int64_t>(n % tokens), 0, static_cast<int64_t>(n / tokens)}));
  });
  for (size_t n = 0; n < windows.size(); ++n) {
    if (n % tokens > 0 && windows[n].begin < windows[n - 1].begin) {
      windows[n] = {windows[n].begin + ring, windows[n].end + ring};
    }
  }
  return windows;
}

template <class T>
kernels::Heads<T> heads_of(const ggml_tensor& tensor, int position_dimension = 1) {
  return {static_cast<T*>(tensor.data), tensor.nb[3] / sizeof(T),
          tensor.nb[position_dimension] / sizeof(T), tensor.nb[3 - position_dimension] / sizeof(T)};
}

bool is_cache(const ggml_tensor* tensor) {
  return has_rows_of(tensor, GGML_TYPE_F16) || has_rows_of(tensor, GGML_TYPE_Q8_0);
}

// Position biases (ALiBi) are not covered.
bool covers_attention(const ggml_tensor& node) {
  const auto [queries, keys, values, mask] =
      std::array{node.src[0], node.src[1], node.src[2], node.src[3]};
  return has_rows_of(queries) && is_cache(keys) && is_cache(values) &&
         has_rows_of(mask, GGML_TYPE_F16) && (node.src[4] == nullptr || has_rows_of(node.src[4])) &&
         parameter<float>(node, 1) == 0 && mask->ne[2] == 1 && keys->ne[2] == values->ne[2] &&
         keys->ne[3] == queries->ne[3] && mask->ne[3] == queries->ne[3];
}

/// Sources are [stream][head][position][size], and node is [stream][token][head][size].
void attend(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& queries = *node.src[0];
  const ggml_tensor& mask = *node.src[3];
  kernels::attend(pass.pool,
                  {.streams = extent(queries, 3),
                   .tokens = extent(queries, 1),
                   .heads = extent(queries, 2),
                   .kv_heads = extent(*node.src[1], 2),
                   .key_size = extent(queries, 0),
                   .value_size = extent(node, 0),
                   .scale = parameter<float>(node, 0),
                   .soft_cap = parameter<float>(node, 2),
                   .queries = heads_of<const float>(queries),
                   .keys = heads_of<const Half>(*node.src[1]),
                   .values = heads_of<const Half>(*node.src[2]),
                   .output = heads_of<float>(node, 2),
                   .windows = windows_for(pass, node),
                   .ring = extent(mask, 0),
                   .quantised_keys = node.src[1]->type == GGML_TYPE_Q8_0,
                   .quantised_values = node.src[2]->type == GGML_TYPE_Q8_0,
                   .sinks = node.src[4] != nullptr ? row(*node.src[4], {}) : std::span<float>()});
}

}  // namespace

Rope rope_of(const ggml_tensor& node) {
  const auto mode = parameter<int32_t>(node, 2);
  Rope rope{.dims = static_cast<size_t>(parameter<int32_t>(node, 1)),
            .pairs = mode == GGML_ROPE_TYPE_NORMAL ? Rope::Pairs::Adjacent : Rope::Pairs::Halves,
            .base = parameter<float>(node, 5),
            .scale = parameter<float>(node, 6),
            .magnitude = parameter<float>(node, 8),
            .yarn_mix = parameter<float>(node, 7),
            .yarn_fast = parameter<float>(node, 9),
            .yarn_slow = parameter<float>(node, 10),
            .yarn_context = parameter<int32_t>(node, 4)};
  if (mode == GGML_ROPE_TYPE_MROPE) rope.sections = Rope::Sections::InRuns;
  if (mode == GGML_ROPE_TYPE_IMROPE) rope.sections = Rope::Sections::InTurn;
  std::copy_n(node.op_params + 11, 4, rope.section_sizes.begin());
  if (node.src[2] != nullptr) rope.divisors = row(*node.src[2], {}).data();
  return rope;
}

const std::vector<Window>& windows_for(Pass& pass, const ggml_tensor& node) {
  std::vector<Window>& windows = pass.windows_by_mask[node.src[3]];
  if (windows.empty()) {
    windows = windows_of(pass, *node.src[3], extent(*node.src[0], 3), extent(*node.src[0], 1));
  }
  return windows;
}

Op find_sequence_op(const ggml_tensor& node) {
  switch (node.op) {
    case GGML_OP_ROPE:
      return covers_rope(node) ? rotate : nullptr;
    case GGML_OP_FLASH_ATTN_EXT:
      return covers_attention(node) ? attend : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace kvgraft::engine::exact
