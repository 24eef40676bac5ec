#include "device/ops.h"

#include <algorithm>
#include <cstdint>

namespace kvgraft::device {
namespace {

// Up to this many inputs, or results for each processor, reading the weights again for each input
// is faster than a tile.
constexpr size_t kMostLoneInputs = 2;
constexpr size_t kMostLoneResults = 64;
constexpr size_t kMostRecordBytes = size_t{256} << 20;

size_t pieces(size_t count, size_t size) { return (count + size - 1) / size; }

size_t blocks_for(const Tensor& tensor) {
  return tensor.row_count() * pieces(tensor.view.size[0], kThreads);
}

void* buffer_of(const std::optional<Tensor>& tensor) { return tensor ? tensor->buffer : nullptr; }

Rounding rounding_of(const Tensor& x, size_t group) {
  return {static_cast<int>(group), static_cast<int>(x.row_count() * x.view.size[0] / kUnit)};
}

/// Each group has its own, since one input often meets matrices of both.
void* room_for(Device& device, Rounding rounding) {
  constexpr size_t kMostUnitBytes = kUnit + 4 * sizeof(float);
  if (rounding.group == 0) return nullptr;
  const char* purpose = rounding.group == kUnit ? "rounded by 32" : "rounded by 16";
  return device.scratch(purpose, rounding.units * kMostUnitBytes).get();
}

/// The largest tiles that the inputs mostly fill, and that give every processor one.
int fastest_scale(const Matrix& matrix, const Products& products, size_t processors) {
  const size_t count = products.output.row_count();
  const size_t rows = matrix.rows * (products.twin ? 2 : 1);
  // Few tokens seldom choose the same expert, so tiles would share nothing.
  if (count <= kMostLoneInputs * matrix.slices || count * rows <= kMostLoneResults * processors)
    return 0;
  size_t scale = kProductScales.back();
  for (; scale > 1; scale /= 2) {
    const size_t blocks = pieces(count, scale * kTileInputs) * pieces(rows, scale * kTileRows);
    const bool filled = 2 * count > scale * kTileInputs * matrix.slices;
    if (filled && 4 * blocks >= 3 * processors) break;
  }
  return static_cast<int>(scale);
}

size_t rows_in_block(const Matrix& matrix, int scale) {
  if (scale != 0) return scale * size_t{kTileRows};
  if (matrix.format->group == 0) return kLoneFloatRows;
  return kPanel * std::clamp<size_t>(kLoneUnits / (matrix.columns / kUnit), 1, kThreads / kPanel);
}

ProductArguments arguments_for(const Matrix& matrix, const Products& products, int scale) {
  const Planes planes(*matrix.format, matrix.slices, matrix.rows, matrix.columns);
  const size_t count = products.output.row_count();
  const int tile_inputs = std::max(1, scale * kTileInputs);
  ProductArguments p{
      .input = products.input.view,
      .high = static_cast<long>(planes.high),
      .factors = static_cast<long>(planes.factors),
      .supers = static_cast<long>(planes.supers),
      .output = products.output.view.offset,
      .twin_output = products.twin ? products.twin->output.view.offset : 0,
      .addend = -1,
      .rows = static_cast<int>(matrix.rows),
      .columns = static_cast<int>(matrix.columns),
      .slices = static_cast<int>(matrix.slices),
      .count = static_cast<int>(count),
      .sharing = static_cast<int>(count / products.input.row_count()),
      .tiles = static_cast<int>(pieces(count, tile_inputs)),
      .tile_inputs = tile_inputs,
      .block_rows = static_cast<int>(rows_in_block(matrix, scale)),
      .row_blocks = static_cast<int>(pieces(matrix.rows, rows_in_block(matrix, scale)))};
  if (products.choices) {
    p.choices = products.choices->view.offset;
    p.choice_stride = products.choices->view.stride[1];
    p.choice_count = products.choices->view.size[0];
    if (scale != 0) p.tiles += p.slices - 1;  // Each slice may leave a tile part empty.
  }
  if (products.addend) {
    p.addend = products.addend->view.offset;
    p.addend_stride = products.addend->row_count() > 1 ? p.rows : 0;
  }
  return p;
}

bool lies_in_eights(const View& view) {
  return (view.offset | view.size[0] | view.stride[1] | view.stride[2] | view.stride[3]) % 8 == 0;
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

void round(Device& device, const Tensor& x, size_t group) {
  map(device, kRound, x, {}, x, {}, group);
}

void map(Device& device, MapOp op, const Tensor& a, const std::optional<Tensor>& b,
         const Tensor& out, std::array<float, 2> parameters, size_t group) {
  const Rounding rounding = rounding_of(out, group);
  device.launch(kRowProgram, "map", out.row_count() * pieces(out.view.size[0], kMapped),
                {a.buffer, buffer_of(b), out.buffer, room_for(device, rounding)},
                MapArguments{a.view, b.value_or(a).view, out.view, rounding, op, b.has_value(),
                             parameters[0], parameters[1]});
}

void add_terms(Device& device, std::span<const Tensor> terms, const Tensor& out) {
  SumArguments p{.out = out.view};
  for (const Tensor& term : terms) {
    p.offsets[p.count] = term.view.offset;
    p.strides[p.count++] = term.view.stride[1];
  }
  device.launch(kRowProgram, "add_terms", blocks_for(out), {out.buffer}, p);
}

void reduce(Device& device, ReduceOp op, const Tensor& x, float epsilon, const Tensor& out,
            const std::optional<Tensor>& gain, size_t group) {
  const Rounding rounding = rounding_of(out, group);
  device.launch(
      kRowProgram, x.view.size[0] <= kShortRow ? "reduce_short" : "reduce_long", x.row_count(),
      {x.buffer, buffer_of(gain), out.buffer, room_for(device, rounding)},
      RowArguments{x.view, out.view, rounding, gain ? gain->view.offset : -1, op, epsilon});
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
  device.launch(kRowProgram, "softmax", x.row_count(), {x.buffer, out.buffer},
                RowArguments{.x = x.view, .out = out.view, .parameter = scale});
}

void argsort(Device& device, const Tensor& x, bool ascending, const Tensor& out) {
  device.launch(kRowProgram, "argsort", blocks_for(x), {x.buffer, out.buffer},
                RowArguments{.x = x.view, .out = out.view, .parameter = ascending ? 1.0F : -1.0F});
}

void copy(Device& device, const Tensor& from, const Tensor& to, bool to_halves) {
  device.launch(kRowProgram, "copy", blocks_for(from), {from.buffer, to.buffer},
                MoveArguments{.from = from.view, .to = to.view, .to_halves = to_halves});
}

void gather(Device& device, const Tensor& from, const Tensor& places, const Tensor& to) {
  device.launch(kRowProgram, "gather", blocks_for(to), {from.buffer, places.buffer, to.buffer},
                MoveArguments{from.view, places.view, to.view});
}

void store_rows(Device& device, const Tensor& from, const Tensor& places, const Tensor& cache,
                const Tensor& journal) {
  device.launch(kRowProgram, "store_rows", blocks_for(from),
                {from.buffer, places.buffer, cache.buffer, journal.buffer},
                MoveArguments{from.view, places.view, cache.view, journal.view.offset});
}

void rotate(Device& device, const Tensor& x, const Handle& turns, size_t pairs, bool adjacent,
            const Tensor& out) {
  device.launch(kRowProgram, "rotate_pairs", pieces(x.row_count() * x.view.size[0] / 2, kThreads),
                {x.buffer, turns.get(), out.buffer},
                RotateArguments{x.view, out.view, static_cast<int>(pairs), adjacent});
}

Matrix Matrix::upload(Device& device, const Format& format, const std::byte* source, size_t slices,
                      size_t rows, size_t columns) {
  const Planes planes(format, slices, rows, columns);
  // Its pages are first touched by the threads that pack. Nobody uses the rows that pad a panel.
  const auto packed = std::make_unique_for_overwrite<std::byte[]>(planes.size);
  device.driver().for_each(slices * rows, columns, [&](size_t row) {
    pack_row(format, source, row, planes, packed.get());
  });
  return {&format, slices, rows, columns, device.upload(std::span(packed.get(), planes.size))};
}

void multiply(Device& device, const Matrix& matrix, const Products& products) {
  const size_t group = matrix.format->group;
  const int scale =
      products.scale.value_or(fastest_scale(matrix, products, device.driver().info().processors));
  const ProductArguments p = arguments_for(matrix, products, scale);
  void* inputs =
      group != 0 ? room_for(device, rounding_of(products.input, group)) : products.input.buffer;
  void* order = nullptr;
  if (scale != 0 && products.choices) {
    order = device.scratch("order", sizeof(int) * p.tiles * p.tile_inputs).get();
    device.launch(kDealingProgram, "deal_products", 1, {products.choices->buffer, order}, p);
  }
  device.launch(
      product_program(*matrix.format, scale), "multiply",
      size_t{products.twin ? 2U : 1U} * p.tiles * p.row_blocks,
      {matrix.buffer.get(), products.twin ? products.twin->matrix->buffer.get() : nullptr, inputs,
       buffer_of(products.choices), order, buffer_of(products.addend), products.output.buffer},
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
  const size_t parts = pieces(value_size, kThreads);
  const size_t sharing = tokens * heads / kv_heads;
  const int scale = a.plan ? a.plan->scale : static_cast<int>(sharing > 3 * kFewQueries);
  const size_t blocks =
      streams * kv_heads * parts * pieces(sharing, scale == 0 ? kFewQueries : kManyQueries);
  const size_t record_bytes =
      a.queries.row_count() * windows.chunks * (value_size + 2) * sizeof(float);
  const bool split =
      a.plan ? a.plan->split
             : blocks < 2 * device.driver().info().processors && record_bytes <= kMostRecordBytes;
  const bool merge_rounds = split && value_size % kUnit == 0;
  const AttentionArguments p{
      .queries = a.queries.view,
      .keys = a.keys.view,
      .values = a.values.view,
      .rounding = rounding_of(a.output, merge_rounds ? a.group : 0),
      .output = a.output.view.offset,
      .aligned = lies_in_eights(a.keys.view) && lies_in_eights(a.values.view),
      .ring = static_cast<int>(a.ring),
      .splits = split ? static_cast<int>(windows.chunks) : 0,
      .scale = a.soft_cap != 0 ? a.scale / a.soft_cap : a.scale,
      .soft_cap = a.soft_cap};
  void* out = split ? device.scratch("chunks", record_bytes).get() : a.output.buffer;
  device.launch(attention_program(scale), "attend", blocks * std::max(p.splits, 1),
                {a.queries.buffer, a.keys.buffer, a.values.buffer, windows.buffer, out}, p);
  if (split) {
    device.launch(attention_program(0), "merge_chunks", a.queries.row_count() * parts,
                  {out, a.output.buffer, room_for(device, p.rounding)}, p);
  }
  if (a.group == 0 || merge_rounds) return;
  const View by_token{a.output.view.offset,
                      {1, heads * static_cast<long>(value_size)},
                      {heads * static_cast<int>(value_size), streams * tokens, 1, 1}};
  round(device, {a.output.buffer, by_token}, a.group);
}

}  // namespace kvgraft::device
