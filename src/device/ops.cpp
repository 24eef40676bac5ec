#include "device/ops.h"

#include <algorithm>
#include <cstdint>

namespace kvgraft::device {
namespace {

constexpr Program kRowKernels{"rows.cl"};
constexpr Program kPreparations{"products.cl"};
constexpr Program kAttentionKernels{"attention.cl"};

// Up to these, a block for each product or each chunk keeps more of a device busy than tiles do.
constexpr size_t kMostFewProducts = 8;
constexpr size_t kMostSplitTokens = 16;

Program program_for(const Format& format) {
  return {format.group != 0 ? "quantised_products.cl" : "float_products.cl", format.macro};
}

size_t pieces(size_t count, size_t size) { return (count + size - 1) / size; }

size_t blocks_for(const Tensor& tensor) {
  return tensor.row_count() * pieces(tensor.view.size[0], kThreads);
}

void* buffer_of(const std::optional<Tensor>& tensor) { return tensor ? tensor->buffer : nullptr; }

ProductArguments arguments_for(const Matrix& matrix, const Products& products) {
  const Planes planes(*matrix.format, matrix.slices * matrix.rows, matrix.columns);
  const size_t count = products.output.row_count();
  ProductArguments p{.input = products.input.view,
                     .high = static_cast<long>(planes.high),
                     .factors = static_cast<long>(planes.factors),
                     .supers = static_cast<long>(planes.supers),
                     .output = products.output.view.offset,
                     .addend = -1,
                     .rows = static_cast<int>(matrix.rows),
                     .columns = static_cast<int>(matrix.columns),
                     .slices = static_cast<int>(matrix.slices),
                     .count = static_cast<int>(count),
                     .sharing = static_cast<int>(count / products.input.row_count()),
                     .tiles = static_cast<int>(pieces(count, kTile)),
                     .group = static_cast<int>(matrix.format->group)};
  if (products.choices) {
    p.choices = products.choices->view.offset;
    p.choice_stride = products.choices->view.stride[1];
    p.choice_count = products.choices->view.size[0];
    p.tiles += p.slices - 1;  // Each slice may leave a tile part empty.
  }
  if (products.addend) {
    p.addend = products.addend->view.offset;
    p.addend_stride = products.addend->row_count() > 1 ? p.rows : 0;
  }
  return p;
}

}  // namespace

Tensor dense(const Handle& buffer, std::initializer_list<size_t> sizes, size_t offset) {
  Tensor tensor{buffer.get(), {.offset = static_cast<long>(offset)}};
  long stride = 1;
  for (size_t i = 0; i < 4; ++i) {
    tensor.view.size[i] = i < sizes.size() ? static_cast<int>(sizes.begin()[i]) : 1;
    tensor.view.stride[i] = stride;
    stride *= tensor.view.size[i];
  }
  return tensor;
}

std::vector<Program> all_programs() {
  std::vector programs = {kRowKernels, kPreparations, kAttentionKernels};
  for (const Format& format : formats()) programs.push_back(program_for(format));
  return programs;
}

void map(Device& device, MapOp op, const Tensor& a, const std::optional<Tensor>& b,
         const Tensor& out, std::array<float, 2> parameters) {
  device.launch(kRowKernels, "map", blocks_for(out), {a.buffer, buffer_of(b), out.buffer},
                MapArguments{a.view, b.value_or(a).view, out.view, op, b.has_value(), parameters[0],
                             parameters[1]});
}

void reduce(Device& device, ReduceOp op, const Tensor& x, float epsilon, const Tensor& out,
            const std::optional<Tensor>& gain) {
  device.launch(kRowKernels, "reduce", x.row_count(), {x.buffer, buffer_of(gain), out.buffer},
                RowArguments{x.view, out.view, gain ? gain->view.offset : -1, op, epsilon});
}

void layer_norm(Device& device, const Tensor& x, float epsilon, const Tensor& out) {
  const auto size = [&](int i) { return static_cast<size_t>(x.view.size[i]); };
  const Tensor means =
      dense(device.scratch("means", x.row_count() * sizeof(float)), {1, size(1), size(2), size(3)});
  reduce(device, kMean, x, 0, means);
  map(device, kSubtract, x, means, out);
  reduce(device, kRmsNorm, out, epsilon, out);
}

void softmax(Device& device, const Tensor& x, float scale, const Tensor& out) {
  device.launch(kRowKernels, "softmax", x.row_count(), {x.buffer, out.buffer},
                RowArguments{.x = x.view, .out = out.view, .parameter = scale});
}

void argsort(Device& device, const Tensor& x, bool ascending, const Tensor& out) {
  device.launch(kRowKernels, "argsort", blocks_for(x), {x.buffer, out.buffer},
                RowArguments{.x = x.view, .out = out.view, .parameter = ascending ? 1.0F : -1.0F});
}

void copy(Device& device, const Tensor& from, const Tensor& to, bool to_halves) {
  device.launch(kRowKernels, "copy", blocks_for(from), {from.buffer, to.buffer},
                MoveArguments{.from = from.view, .to = to.view, .to_halves = to_halves});
}

void gather(Device& device, const Tensor& from, const Tensor& places, const Tensor& to) {
  device.launch(kRowKernels, "gather", blocks_for(to), {from.buffer, places.buffer, to.buffer},
                MoveArguments{from.view, places.view, to.view});
}

void store_rows(Device& device, const Tensor& from, const Tensor& places, const Tensor& cache,
                const Tensor& journal) {
  device.launch(kRowKernels, "store_rows", blocks_for(from),
                {from.buffer, places.buffer, cache.buffer, journal.buffer},
                MoveArguments{from.view, places.view, cache.view, journal.view.offset});
}

void rotate(Device& device, const Tensor& x, const Handle& turns, size_t pairs, bool adjacent,
            const Tensor& out) {
  device.launch(kRowKernels, "rotate_pairs", pieces(x.row_count() * x.view.size[0] / 2, kThreads),
                {x.buffer, turns.get(), out.buffer},
                RotateArguments{x.view, out.view, static_cast<int>(pairs), adjacent});
}

Matrix Matrix::upload(Device& device, const Format& format, const std::byte* source, size_t slices,
                      size_t rows, size_t columns, const ForEach& for_each) {
  const Planes planes(format, slices * rows, columns);
  std::vector<std::byte> packed(planes.size);
  const auto pack = [&](size_t row) {
    pack_row(format, source, row, columns, planes, packed.data());
  };
  if (for_each) {
    for_each(slices * rows, pack);
  } else {
    for (size_t row = 0; row < slices * rows; ++row) pack(row);
  }
  return {&format, slices, rows, columns, device.upload(packed)};
}

void multiply(Device& device, const Matrix& matrix, const Products& products) {
  const ProductArguments p = arguments_for(matrix, products);
  const bool quantised = p.group != 0;
  void* inputs = products.input.buffer;
  if (quantised) {
    constexpr size_t kMostUnitBytes = kUnit + 4 * sizeof(float);
    const size_t units = products.input.row_count() * matrix.columns / kUnit;
    inputs = device.scratch("rounded inputs", units * kMostUnitBytes).get();
    if (!products.same_input) {
      device.launch(kPreparations, "round_inputs", pieces(units, kThreads),
                    {products.input.buffer, inputs}, p);
    }
  }

  // Few tokens seldom choose the same expert, so tiles would share nothing.
  const size_t count = p.count;
  const bool few = count <= std::max(kMostFewProducts, matrix.slices);
  void* order = nullptr;
  if (!few && products.choices) {
    order = device.scratch("order", sizeof(int) * p.tiles * kTile).get();
    device.launch(kPreparations, "deal_products", 1, {products.choices->buffer, order}, p);
  }
  const size_t blocks = few ? count * pieces(matrix.rows, quantised ? kFewRows : kFewFloatRows)
                            : p.tiles * pieces(matrix.rows, kTile);
  device.launch(program_for(*matrix.format), few ? "multiply_few" : "multiply_many", blocks,
                {matrix.buffer.get(), inputs, buffer_of(products.choices), order,
                 buffer_of(products.addend), products.output.buffer},
                p);
}

Windows::Windows(Device& device, const std::string& purpose,
                 std::span<const kernels::Window> windows, size_t tokens) {
  std::vector<int32_t> bounds;
  for (size_t first = 0; first < windows.size(); first += tokens) {
    kernels::Window all = windows[first];
    for (const auto [begin, end] : windows.subspan(first, tokens)) {
      bounds.insert(bounds.end(), {static_cast<int32_t>(begin), static_cast<int32_t>(end)});
      all = {std::min(all.begin, begin), std::max(all.end, end)};
    }
    chunks = std::max(chunks, pieces(all.end, kChunk) - all.begin / kChunk);
  }
  const std::span bytes = std::as_bytes(std::span(bounds));
  const Handle& room = device.scratch(purpose, bytes.size());
  device.driver().write(room, 0, bytes);
  buffer = room.get();
}

void attend(Device& device, const Attention& a, const Windows& windows) {
  const auto [key_size, tokens, heads, streams] = a.queries.view.size;
  const size_t kv_heads = a.keys.view.size[2];
  const size_t value_size = a.values.view.size[0];
  const bool split = static_cast<size_t>(tokens) <= kMostSplitTokens && windows.chunks > 1;
  const AttentionArguments p{.queries = a.queries.view,
                             .keys = a.keys.view,
                             .values = a.values.view,
                             .output = a.output.view.offset,
                             .ring = static_cast<int>(a.ring),
                             .splits = split ? static_cast<int>(windows.chunks) : 0,
                             .scale = a.soft_cap != 0 ? a.scale / a.soft_cap : a.scale,
                             .soft_cap = a.soft_cap};
  const size_t parts = pieces(value_size, kThreads);
  const size_t tiles = streams * kv_heads * pieces(tokens * heads / kv_heads, kQueries);
  const size_t records = a.queries.row_count() * p.splits * (value_size + 2);
  void* out = split ? device.scratch("chunks", records * sizeof(float)).get() : a.output.buffer;
  device.launch(kAttentionKernels, "attend", tiles * std::max(p.splits, 1) * parts,
                {a.queries.buffer, a.keys.buffer, a.values.buffer, windows.buffer, out}, p);
  if (!split) return;
  device.launch(kAttentionKernels, "merge_chunks", a.queries.row_count() * parts,
                {out, a.output.buffer}, p);
}

}  // namespace kvgraft::device
