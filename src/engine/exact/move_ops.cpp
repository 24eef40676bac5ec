#include <algorithm>
#include <array>
#include <cstring>

#include "engine/exact/ops.h"
#include "kernels/quantised_cache.h"
#include "kernels/rows.h"

namespace kvgraft::engine::exact {
namespace {

/// Writes `values` from column `first` of a row on. The row is of float or float16.
void write(std::span<const float> values, const ggml_tensor& to, RowIndex index, size_t first = 0) {
  if (to.type == GGML_TYPE_F16)
    return kernels::to_halves(values, row<uint16_t>(to, index).subspan(first));
  std::memmove(row(to, index).data() + first, values.data(), values.size_bytes());
}

/// A row of floats, gathered if it has gaps. It lasts until this thread's next call.
std::span<const float> dense_row(const ggml_tensor& tensor, RowIndex index) {
  if (has_rows_of(&tensor)) return row(tensor, index);
  thread_local std::vector<float> gathered;
  gathered.resize(extent(tensor, 0));
  for (int64_t i = 0; i < tensor.ne[0]; ++i) gathered[i] = element<float>(tensor, i, index);
  return gathered;
}

/// Copies elements in order into a tensor that may have another shape.
void copy(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& source = *node.src[0];
  const size_t width = extent(node, 0);
  pass.pool.for_each(row_count(source), extent(source, 0), [&](size_t n) {
    std::span<const float> values = dense_row(source, nth_row(source, n));
    for (size_t at = n * values.size(); !values.empty();) {
      const size_t count = std::min(values.size(), width - at % width);
      write(values.first(count), node, nth_row(node, at / width), at % width);
      values = values.subspan(count);
      at += count;
    }
  });
}

void concatenate(Pass& pass, const ggml_tensor& node) {
  const auto dimension = parameter<int32_t>(node, 0);
  std::array<int64_t, 4> offset{};
  for (const ggml_tensor* part : {node.src[0], node.src[1]}) {
    pass.for_each_row(*part, [&](RowIndex i) {
      write(dense_row(*part, i), node, {i.i1 + offset[1], i.i2 + offset[2], i.i3 + offset[3]},
            offset[0]);
    });
    offset[dimension] = part->ne[dimension];
  }
}

void repeat(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& source = *node.src[0];
  pass.for_each_row(node, [&](RowIndex i) {
    const std::span<const float> values = dense_row(source, repeated(source, i));
    for (size_t first = 0; first < extent(node, 0); first += values.size()) {
      write(values, node, i, first);
    }
  });
}

void fill(Pass& pass, const ggml_tensor& node) {
  pass.for_each_row(
      node, [&](RowIndex i) { std::ranges::fill(row(node, i), parameter<float>(node, 0)); });
}

/// Only zeros after the end of each row are covered, which is the second of the parameters.
bool covers_pad(const ggml_tensor& node) {
  const auto is_zero = [](int32_t value) { return value == 0; };
  return has_rows_of(&node) && node.op_params[0] == 0 &&
         std::all_of(node.op_params + 2, node.op_params + 9, is_zero);
}

void pad(Pass& pass, const ggml_tensor& node) {
  pass.for_each_row(node, [&](RowIndex i) {
    write(dense_row(*node.src[0], i), node, i);
    std::ranges::fill(row(node, i).subspan(extent(*node.src[0], 0)), 0.0F);
  });
}

// ggml's decoders of weights are safe to use. Their products are exact in a float, or are not
// followed by a sum, so no compiler's fusing changes them.
void get_rows(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& table = *node.src[0];
  pass.for_each_row(node, [&](RowIndex i) {
    const int64_t wanted = checked_index(element<int32_t>(*node.src[1], i.i1, {i.i2, i.i3}), table);
    const RowIndex from{wanted, i.i2, i.i3};
    if (table.type == GGML_TYPE_F32) return write(row(table, from), node, i);
    ggml_get_type_traits(table.type)
        ->to_float(&element<std::byte>(table, 0, from), row(node, i).data(), node.ne[0]);
  });
  if (!pass.keeps_embeddings) pass.weights.note_reading(table, row_count(node));
}

void set_rows(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& source = *node.src[0];
  const ggml_tensor& places = *node.src[1];
  pass.for_each_row(source, [&](RowIndex i) {
    const RowIndex list = repeated(places, {i.i2, i.i3});
    const int64_t place = places.type == GGML_TYPE_I64 ? element<int64_t>(places, i.i1, list)
                                                       : element<int32_t>(places, i.i1, list);
    const RowIndex to{checked_index(place, node), i.i2, i.i3};
    if (node.type != GGML_TYPE_Q8_0) return write(dense_row(source, i), node, to);
    using Block = kernels::CacheBlock;
    kernels::to_cache_blocks(dense_row(source, i),
                             row<Block>(node, to).first(extent(node, 0) / Block::kValues));
  });
}

}  // namespace

Op find_move_op(const ggml_tensor& node) {
  const ggml_tensor* source = node.src[0];
  if (source == nullptr) return nullptr;
  if (node.op == GGML_OP_GET_ROWS) {
    const bool readable =
        source->type == GGML_TYPE_F32 || ggml_get_type_traits(source->type)->to_float != nullptr;
    return readable && has_rows_of(source, source->type) && has_rows_of(&node) ? get_rows : nullptr;
  }
  if (source->type != GGML_TYPE_F32) return nullptr;
  const bool quantises = node.op == GGML_OP_SET_ROWS && has_rows_of(&node, GGML_TYPE_Q8_0);
  if (!has_rows_of(&node) && !has_rows_of(&node, GGML_TYPE_F16) && !quantises) return nullptr;
  switch (node.op) {
    case GGML_OP_CONT:
    case GGML_OP_CPY:
    case GGML_OP_DUP:
      return copy;
    case GGML_OP_CONCAT:
      return concatenate;
    case GGML_OP_FILL:
      return has_rows_of(&node) ? fill : nullptr;
    case GGML_OP_PAD:
      return covers_pad(node) ? pad : nullptr;
    case GGML_OP_REPEAT:
      return repeat;
    case GGML_OP_SET_ROWS:
      return set_rows;
    default:
      return nullptr;
  }
}

}  // namespace kvgraft::engine::exact
