#include "device/cases.h"

#include <algorithm>
#include <array>

#include "kernels/noise.h"

namespace kvgraft::device {
namespace {

using Bytes = std::vector<std::byte>;
using kernels::Noise;
using kernels::Rope;

constexpr std::array<int32_t, 8> kPositions = {0, 1, 511, 4096, 131071, 1000000, 7, 8};

/// Runs `compute` on a buffer of `size` bytes, and fetches them.
template <class Compute>
Bytes result_of(Device& device, size_t size, const Compute& compute) {
  const Handle out = device.upload(Bytes(size));
  compute(out);
  const std::span bytes = device.driver().read(out, 0, size, nullptr);
  return {bytes.begin(), bytes.end()};
}

Bytes run_on(Device& device, const ProductCase& c) {
  const Matrix matrix =
      Matrix::upload(device, *c.format, c.weights().data(), c.slices, c.rows, c.columns);
  std::vector<int32_t> slices(c.count);
  for (size_t i = 0; i < c.count; ++i) slices[i] = static_cast<int32_t>(c.slice_of(i));
  const Handle choices = device.upload(slices);
  const Handle inputs = device.upload(c.inputs());
  return result_of(device, c.count * c.rows * sizeof(float), [&](const Handle& out) {
    for (size_t first = 0; first < c.count; first += c.batch) {
      const size_t count = std::min(c.batch, c.count - first);
      Products products{.input = dense(inputs, {c.columns, 1, count}, first * c.columns),
                        .output = dense(out, {c.rows, 1, count}, first * c.rows),
                        .scale = c.scale};
      if (c.slices > 1) products.choices = dense(choices, {1, count}, first);
      if (c.format->group != 0) round(device, products.input, c.format->group);
      multiply(device, matrix, products);
    }
  });
}

Bytes run_on(Device& device, const AttentionCase& c) {
  const AttentionCase::Inputs inputs = c.inputs();
  const std::array buffers = {device.upload(inputs.queries), device.upload(inputs.keys),
                              device.upload(inputs.values)};
  return result_of(device, c.tokens * c.heads * c.value_size * sizeof(float),
                   [&](const Handle& out) {
                     attend(device,
                            {.queries = by_head(buffers[0], c.key_size, c.heads, c.tokens),
                             .keys = by_head(buffers[1], c.key_size, c.kv_heads, c.positions),
                             .values = by_head(buffers[2], c.value_size, c.kv_heads, c.positions),
                             .output = dense(out, {c.value_size, c.heads, c.tokens}),
                             .scale = AttentionCase::kScale,
                             .soft_cap = c.soft_cap,
                             .ring = c.ring,
                             .plan = c.plan},
                            Windows(device, "windows", inputs.windows, c.tokens));
                   });
}

Bytes run_on(Device& device, const RowCase& c) {
  using Op = decltype(c.op);
  const Handle inputs = device.upload(c.inputs());
  const Tensor x = dense(inputs, {c.size});
  const Tensor y = dense(inputs, {c.size}, c.size);
  if (c.op == Op(kSum)) {
    return result_of(device, 2 * sizeof(float), [&](const Handle& out) {
      reduce(device, kSum, dense(inputs, {c.size, 2}), 0, dense(out, {1, 2}));
    });
  }
  if (c.op == Op(RowCase::Other::ToHalves)) {
    // The cache's kernel writes the first half, and the ordinary one the rest.
    const size_t half = c.size / 2;
    const Handle place = device.upload(std::array<int64_t, 1>{});
    return result_of(device, c.size * sizeof(kernels::Half), [&](const Handle& out) {
      store_rows(device, dense(inputs, {half}), dense(place, {1}), dense(out, {half}),
                 dense(out, {half}));
      copy(device, dense(inputs, {c.size - half}, half), dense(out, {c.size - half}, half), true);
    });
  }
  return result_of(device, c.size * sizeof(float), [&](const Handle& buffer) {
    const Tensor out = dense(buffer, {c.size});
    if (const auto* op = std::get_if<MapOp>(&c.op)) return map(device, *op, x, y, out);
    if (c.op == Op(RowCase::Other::Terms)) {
      // The terms must lie in the result's buffer.
      add_terms(device, std::array{x, y, x}, x);
      return copy(device, x, out, false);
    }
    if (const auto* op = std::get_if<ReduceOp>(&c.op)) {
      return reduce(device, *op, y, RowCase::kParameter, out);
    }
    (c.op == Op(RowCase::Other::Softmax) ? softmax : layer_norm)(device, y, RowCase::kParameter,
                                                                 out);
  });
}

Bytes run_on(Device& device, const RopeCase& c) {
  const std::vector<float> values = c.head();
  const kernels::Rotations rotations = c.rotations();
  const size_t pairs = c.rope.dims / 2;
  return result_of(device, values.size() * sizeof(float), [&](const Handle& out) {
    device.driver().write(out, 0, std::as_bytes(std::span(values)));
    const Tensor head = dense(out, {values.size()});
    for (size_t token = 0; token < c.tokens(); ++token) {
      const Handle turns = device.upload(rotations.table().subspan(token * pairs, pairs));
      rotate(device, head, turns, pairs, c.rope.pairs == Rope::Pairs::Adjacent, head);
    }
  });
}

void add_rope_cases(std::vector<Case>& cases) {
  static const std::vector<float> kDivisors(24, 3.0F);
  cases.push_back({"rope", "", true, RopeCase{{.dims = 48}}});
  cases.push_back({"rope_yarn", "", true,
                   RopeCase{{.dims = 48,
                             .pairs = Rope::Pairs::Halves,
                             .base = 1e6F,
                             .scale = 0.25F,
                             .yarn_mix = 1,
                             .yarn_context = 32768,
                             .divisors = kDivisors.data()}}});
  cases.push_back({"rope_sections", "", true,
                   RopeCase{{.dims = 32,
                             .pairs = Rope::Pairs::Halves,
                             .sections = Rope::Sections::InTurn,
                             .section_sizes = {6, 5, 4, 0}}}});
}

void add_row_cases(std::vector<Case>& cases) {
  using enum RowCase::Other;
  const std::vector<std::pair<const char*, decltype(RowCase::op)>> goldens = {
      {"add", kAdd},          {"subtract", kSubtract}, {"multiply", kMultiply},
      {"divide", kDivide},    {"silu", kSilu},         {"gelu", kGelu},
      {"sigmoid", kSigmoid},  {"tanh", kTanh},         {"sum", kSum},
      {"rms_norm", kRmsNorm}, {"l2_norm", kL2Norm},    {"softmax", Softmax},
      {"to_halves", ToHalves}};
  for (const auto& [name, op] : goldens) cases.push_back({name, "", true, RowCase{op}});
  cases.push_back({"multiply", "subnormal", false, RowCase{kMultiply, 1003, 0x1p-66F}});
  cases.push_back({"divide", "subnormal", false, RowCase{kDivide, 1003, 0x1p-126F}});
  cases.push_back({"rms_norm", "long", false, RowCase{kRmsNorm, 9001}});
  cases.push_back({"rms_norm", "short", false, RowCase{kRmsNorm, 201}});
  cases.push_back({"add", "three terms", false, RowCase{Terms}});
  cases.push_back({"layer_norm", "", false, RowCase{LayerNorm}});
}

void add_attention_cases(std::vector<Case>& cases) {
  const auto add = [&](const char* name, const std::string& shape, AttentionCase work) {
    for (const Attention::Plan plan : kAttentionPlans) {
      work.plan = plan;
      cases.push_back({name, shape + plan.title(), shape.empty(), work});
    }
  };
  add("attention_prefill", "", {300, 70, 4, 2, 64, 64});
  add("attention_decode", "", {700, 1, 3, 1, 128, 128});
  add("attention_window_cap", "", {300, 30, 2, 2, 36, 20, 150, 5});
  add("attention_prefill", "wide heads, ring, ", {530, 25, 3, 1, 160, 136, 100, 0, 256});
  add("attention_decode", "wide heads, ring, ", {516, 9, 6, 2, 160, 136, 129, 30, 256});
}

void add_product_cases(std::vector<Case>& cases) {
  for (const Format& format : formats()) {
    const std::string name = std::string("matmul_") + format.name;
    const size_t columns = format.group == 0 ? 77 : 3 * format.block_values;
    for (const int scale : kProductScales) {
      // Its rows take more than one round, and its inputs more than one tile.
      const size_t wide = format.group == 0 ? 301 : scale == 0 ? 4352 : 768;
      const size_t count = scale * kTileInputs + 3;
      const std::string tiles = "scale " + std::to_string(scale);
      cases.push_back({name, tiles, true, ProductCase{&format, 2, 83, columns, 23, 20, scale}});
      cases.push_back({name, "long rows, " + tiles, false,
                       ProductCase{&format, 1, 70, wide, count, count, scale}});
    }
  }
}

}  // namespace

Tensor by_head(const Handle& buffer, size_t size, size_t heads, size_t rows, size_t offset) {
  Tensor tensor = dense(buffer, {size, heads, rows}, offset);
  std::swap(tensor.view.size[1], tensor.view.size[2]);
  std::swap(tensor.view.stride[1], tensor.view.stride[2]);
  return tensor;
}

std::vector<std::byte> ProductCase::weights() const {
  return Noise::blocks(slices * rows * columns / format->block_values, format->block_bytes,
                       format->halves_at);
}

std::vector<float> ProductCase::inputs() const { return Noise(1).floats(count * columns); }

AttentionCase::Inputs AttentionCase::inputs() const {
  Noise noise(positions);
  Inputs in{.queries = noise.floats(positions * heads * key_size, 4),
            .keys = noise.halves(positions * kv_heads * key_size),
            .values = noise.halves(positions * kv_heads * value_size)};
  in.queries.erase(in.queries.begin(),
                   in.queries.end() - static_cast<ptrdiff_t>(tokens * heads * key_size));
  for (size_t end = positions - tokens + 1; end <= positions; ++end) {
    in.windows.push_back({end - std::min(end, window), end});
  }
  return in;
}

std::vector<float> RowCase::inputs() const {
  std::vector<float> values = Noise(2).floats(size, 8);
  for (float& value : values) value *= magnitude;
  values.resize(2 * size);
  std::copy_n(values.data(), size, values.data() + size);
  for (size_t i = 0; i < size; i += 3) values[i] *= 0x1p-30F * static_cast<float>(1ULL << i % 47);
  return values;
}

std::vector<float> RopeCase::head() const { return Noise(3).floats(48); }

kernels::Rotations RopeCase::rotations() const { return {rope, kPositions}; }

size_t RopeCase::tokens() const {
  return kPositions.size() / (rope.sections == Rope::Sections::None ? 1 : 4);
}

std::vector<std::byte> Case::run(Device& device) const {
  return std::visit([&](const auto& c) { return run_on(device, c); }, work);
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  add_rope_cases(cases);
  add_row_cases(cases);
  add_attention_cases(cases);
  add_product_cases(cases);
  return cases;
}

}  // namespace kvgraft::device
