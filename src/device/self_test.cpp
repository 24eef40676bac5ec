#include "device/self_test.h"

#include <algorithm>
#include <map>
#include <vector>

#include "device/cases.h"
#include "kernels/rows.h"
#include "kernels/scratch.h"

namespace kvgraft::device {
namespace {

using kernels::ThreadPool;

template <class T>
std::vector<std::byte> bytes_in(const std::vector<T>& values) {
  const std::span bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

std::vector<std::byte> run_on_cpu(ThreadPool& pool, const ProductCase& c) {
  const std::vector<std::byte> source = c.weights();
  const kernels::Weights weights{c.format->type, source.data(), c.slices,
                                 c.rows,         c.columns,     c.format->row_bytes(c.columns)};
  kernels::Scratch storage;
  auto* const packed = storage.reserve<std::byte>(kernels::Matrix::packed_size(weights));
  std::byte* end = packed;
  kernels::Matrix::pack(pool, weights,
                        [&](auto piece, auto) { end = std::ranges::copy(piece, end).out; });

  const std::vector<float> inputs = c.inputs();
  std::vector<float> out(c.count * c.rows);
  std::vector<kernels::Product> products(c.count);
  for (size_t i = 0; i < c.count; ++i) {
    products[i] = {c.slice_of(i), &inputs[i * c.columns], &out[i * c.rows]};
  }
  kernels::Matrix(weights, packed).multiply(pool, products);
  return bytes_in(out);
}

std::vector<std::byte> run_on_cpu(ThreadPool& pool, const AttentionCase& c) {
  const AttentionCase::Inputs in = c.inputs();
  std::vector<float> out(c.tokens * c.heads * c.value_size);
  kernels::attend(pool, {.tokens = c.tokens,
                         .heads = c.heads,
                         .kv_heads = c.kv_heads,
                         .key_size = c.key_size,
                         .value_size = c.value_size,
                         .scale = AttentionCase::kScale,
                         .soft_cap = c.soft_cap,
                         .queries = {in.queries.data(), 0, c.heads * c.key_size, c.key_size},
                         .keys = {in.keys.data(), 0, c.kv_heads * c.key_size, c.key_size},
                         .values = {in.values.data(), 0, c.kv_heads * c.value_size, c.value_size},
                         .output = {out.data(), 0, c.heads * c.value_size, c.value_size},
                         .windows = in.windows,
                         .ring = c.ring});
  return bytes_in(out);
}

std::vector<std::byte> run_on_cpu(ThreadPool& /*pool*/, const RowCase& c) {
  using namespace kernels;
  using Op = decltype(c.op);
  using Norm = void (*)(std::span<const float>, float, std::span<float>);
  static const std::map<Op, Arithmetic> kArithmetic = {{kAdd, Arithmetic::Add},
                                                       {kSubtract, Arithmetic::Subtract},
                                                       {kMultiply, Arithmetic::Multiply},
                                                       {kDivide, Arithmetic::Divide}};
  static const std::map<Op, Activation> kActivations = {{kSilu, Activation::Silu},
                                                        {kGelu, Activation::Gelu},
                                                        {kSigmoid, Activation::Sigmoid},
                                                        {kTanh, Activation::Tanh}};
  static const std::map<Op, Norm> kNorms = {{kRmsNorm, rms_norm},
                                            {kL2Norm, l2_norm},
                                            {RowCase::Other::LayerNorm, kernels::layer_norm},
                                            {RowCase::Other::Softmax, kernels::softmax}};
  const std::vector<float> inputs = c.inputs();
  const std::span x = std::span(inputs).first(c.size);
  const std::span y = std::span(inputs).last(c.size);
  if (c.op == Op(kSum)) return bytes_in(std::vector{sum(x), sum(y)});
  if (c.op == Op(RowCase::Other::ToHalves)) {
    std::vector<Half> halves(c.size);
    to_halves(x, halves);
    return bytes_in(halves);
  }
  std::vector<float> out(c.size);
  if (c.op == Op(RowCase::Other::Terms)) {
    combine(Arithmetic::Add, x, y, out);
    combine(Arithmetic::Add, out, x, out);
  }
  if (kArithmetic.contains(c.op)) combine(kArithmetic.at(c.op), x, y, out);
  if (kActivations.contains(c.op)) activate(kActivations.at(c.op), x, y, out);
  if (kNorms.contains(c.op)) kNorms.at(c.op)(y, RowCase::kParameter, out);
  return bytes_in(out);
}

std::vector<std::byte> run_on_cpu(ThreadPool& /*pool*/, const RopeCase& c) {
  const kernels::Rotations rotations = c.rotations();
  std::vector<float> head = c.head();
  for (size_t token = 0; token < c.tokens(); ++token) rotations.apply(token, head, head);
  return bytes_in(head);
}

}  // namespace

std::optional<std::string> first_difference(Device& device, ThreadPool& pool) {
  for (const Case& c : all_cases()) {
    const auto on_cpu = [&](const auto& work) { return run_on_cpu(pool, work); };
    if (c.run(device) != std::visit(on_cpu, c.work)) return c.title();
  }
  return std::nullopt;
}

}  // namespace kvgraft::device
