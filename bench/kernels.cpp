// The speed of each kernel on one thread. `rate` counts multiply-adds, or else values.

#include <benchmark/benchmark.h>

#include <numeric>
#include <string>

#include "base/environment.h"
#include "kernels/cases.h"
#include "kernels/isa.h"
#include "kernels/recurrent.h"
#include "kernels/rope.h"
#include "kernels/rows.h"

namespace kvgraft {
namespace {

using benchmark::State;

template <class Work>
void measure(State& state, size_t amount, const Work& work) {
  while (state.KeepRunning()) work();
  state.counters["rate"] = {static_cast<double>(amount),
                            benchmark::Counter::kIsIterationInvariantRate};
}

void matmul(State& state, const test::WeightFormat& format) {
  constexpr size_t kSide = 1024;
  kernels::ThreadPool pool(1);
  const test::RandomMatrix matrix(pool, format, 1, kSide, kSide);
  const std::vector<float> inputs = test::Noise(1).floats(state.range() * kSide);
  measure(state, inputs.size() * kSide, [&] { matrix.times(pool, inputs); });
}

/// The last tokens of 4,096, in the shape of SmolLM2-135M.
void attention(State& state) {
  constexpr test::AttentionShape kShape{4096, 9, 3, 64, 64};
  kernels::ThreadPool pool(1);
  const test::RandomAttention attention(kShape);
  const size_t tokens = state.range();
  measure(state, tokens * (kShape.positions - tokens / 2) * kShape.heads * 2 * kShape.key_size,
          [&] { attention.compute(pool, kShape.positions - tokens, kShape.positions); });
}

void rope(State& state) {
  std::vector<int32_t> positions(512);
  std::iota(positions.begin(), positions.end(), 0);
  const kernels::Rotations rotations({.dims = 64}, positions);
  std::vector<float> head = test::Noise(1).floats(64);
  measure(state, head.size(), [&] { rotations.apply(100, head, head); });
}

void delta_step(State& state) {
  constexpr size_t kSize = 128;
  const std::vector<float> x = test::Noise(1).floats(kSize, 0.1F);
  const float log_decay = -0.1F;
  std::vector<float> memory(kSize * kSize);
  std::vector<float> out(kSize);
  measure(state, 3 * memory.size(),
          [&] { kernels::delta_step({x, x, x, {&log_decay, 1}, 0.5F}, memory, out); });
}

void add_row_kernel(const std::string& name,
                    void (*kernel)(std::span<const float>, std::span<float>)) {
  benchmark::RegisterBenchmark(name, [kernel](State& state) {
    const std::vector<float> x = test::Noise(1).floats(2048, 4);
    std::vector<float> out(x.size());
    measure(state, x.size(), [&] { kernel(x, out); });
  });
}

void add_all() {
  using namespace kernels;
  for (const test::WeightFormat& format : test::weight_formats()) {
    benchmark::RegisterBenchmark(std::string("matmul/") + format.name, matmul, format)
        ->Arg(1)
        ->Arg(4)
        ->Arg(240);
  }
  benchmark::RegisterBenchmark("attention", attention)->Arg(1)->Arg(512);
  benchmark::RegisterBenchmark("rope", rope);
  benchmark::RegisterBenchmark("delta_step", kvgraft::delta_step);
  add_row_kernel("convolve", [](auto x, auto out) { convolve(x, x.first(4), out.data(), 1); });
  add_row_kernel("add", [](auto x, auto out) { combine(Arithmetic::Add, x, x, out); });
  add_row_kernel("swiglu", [](auto x, auto out) { activate(Activation::Silu, x, x, out); });
  add_row_kernel("geglu", [](auto x, auto out) { activate(Activation::Gelu, x, x, out); });
  add_row_kernel("tanh", [](auto x, auto out) { activate(Activation::Tanh, x, {}, out); });
  add_row_kernel("softplus", [](auto x, auto out) { activate(Activation::Softplus, x, {}, out); });
  add_row_kernel("rms_norm", [](auto x, auto out) { rms_norm(x, 1e-6F, out); });
  add_row_kernel("softmax", [](auto x, auto out) { softmax(x, 1, out); });
}

}  // namespace
}  // namespace kvgraft

int main(int argc, char** argv) {
  if (const auto isa = kvgraft::environment("KVGRAFT_ISA")) kvgraft::kernels::select_isa(*isa);
  kvgraft::add_all();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
