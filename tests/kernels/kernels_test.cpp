#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <atomic>
#include <cmath>
#include <deque>
#include <set>
#include <stdexcept>

#include "base/file.h"
#include "kernels/elementary.h"
#include "kernels/golden.h"
#include "kernels/isa.h"
#include "kvgraft/error.h"
#include "support/paths.h"

namespace kvgraft::kernels {
namespace {

using test::hash_of;
using test::Noise;

size_t between(size_t low, size_t high) {
  return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
}

/// Selects an instruction set for a scope.
struct Isa {
  explicit Isa(std::string_view name) { select_isa(name); }
  ~Isa() { select_isa(available_isas().front()); }
};

TEST(Goldens, HoldOnEveryInstructionSetAndThreadCount) {
  const std::string expected = read_file(test::fixture("kernel_hashes.txt"), 1 << 20);
  for (const std::string_view name : available_isas()) {
    const Isa isa(name);
    for (const size_t threads : {1, 2, 5}) {
      EXPECT_EQ(test::kernel_hashes(threads), expected) << name << " on " << threads;
    }
  }
}

TEST(Isa, EachX86OneHasKernelsOfItsOwn) {
  std::set<const PanelKernel*> kernels;
  for (const std::string_view name : available_isas()) {
    const Isa isa(name);
    // On a CPU without later extensions, "avx512" is one of the two that follow it.
    EXPECT_TRUE(name == "avx512" || kernels.insert(&panel_kernel(WeightType::Q8_0)).second) << name;
  }
}

TEST(Matmul, ManyInputsAndMatricesTogetherGiveWhatEachGivesAlone) {
  constexpr size_t kRows = 70;
  constexpr size_t kColumns = 768;
  constexpr size_t kInputs = 150;
  ThreadPool pool(3);
  const std::vector<float> inputs = Noise(1).floats(kInputs * kColumns);
  std::deque<test::RandomMatrix> matrices;
  std::deque<std::vector<float>> outputs;
  std::deque<std::vector<Product>> products;
  std::vector<Multiplication> all;
  for (const test::WeightFormat& format : test::weight_formats()) {
    float* out = outputs.emplace_back(kInputs * kRows).data();
    products.emplace_back();
    for (size_t i = 0; i < kInputs; ++i) {
      products.back().push_back({0, &inputs[i * kColumns], out + i * kRows});
    }
    all.push_back(
        {&matrices.emplace_back(pool, format, 1, kRows, kColumns).matrix(), products.back()});
  }
  multiply_together(pool, all);
  for (size_t m = 0; m < matrices.size(); ++m) {
    std::vector<float> apart;
    for (auto input = inputs.begin(); input != inputs.end(); input += kColumns) {
      for (const float v : matrices[m].times(pool, {input, input + kColumns})) apart.push_back(v);
    }
    EXPECT_EQ(hash_of(outputs[m]), hash_of(apart)) << test::weight_formats()[m].name;
  }
}

TEST(Isa, AnUnknownNameIsRefused) { EXPECT_THROW(select_isa("mmx"), Error); }

RC_GTEST_PROP(Matmul, AnOutputDependsOnItsOwnInputAlone, ()) {
  const test::WeightFormat& format =
      test::weight_formats()[between(0, test::weight_formats().size() - 1)];
  const size_t columns = format.block_values() * between(1, format.block_values() == 256 ? 5 : 40);
  const size_t rows = between(1, 70);
  const size_t count = between(1, 30);
  const std::vector<float> inputs = Noise(count).floats(count * columns);

  ThreadPool pool(between(1, 3));
  const std::vector<float> together =
      test::RandomMatrix(pool, format, 1, rows, columns).times(pool, inputs);

  const Isa isa(*rc::gen::elementOf(available_isas()));
  const test::RandomMatrix matrix(pool, format, 1, rows, columns);
  std::vector<float> apart;
  for (auto input = inputs.begin(); input != inputs.end(); input += columns) {
    for (const float v : matrix.times(pool, {input, input + columns})) apart.push_back(v);
  }
  RC_ASSERT(hash_of(apart) == hash_of(together));
}

RC_GTEST_PROP(Attention, AnySplitGivesTheSameBytes, ()) {
  const size_t kv_heads = between(1, 2);
  const test::RandomAttention attention({.positions = between(40, 400),
                                         .heads = kv_heads * between(1, 4),
                                         .kv_heads = kv_heads,
                                         .key_size = between(1, 70),
                                         .value_size = between(0, 1) ? 64 : between(1, 70),
                                         .window = between(1, 600),
                                         .soft_cap = 3.0F * between(0, 1)});
  const size_t end = attention.shape.positions;
  ThreadPool pool(between(1, 3));
  const std::vector<float> whole = attention.compute(pool, end - 40, end);

  const Isa isa(*rc::gen::elementOf(available_isas()));
  std::vector<float> pieces;
  for (size_t first = end - 40; first < end;) {
    const size_t next = std::min(end, first + between(1, 24));
    for (const float v : attention.compute(pool, first, next)) pieces.push_back(v);
    first = next;
  }
  RC_ASSERT(hash_of(pieces) == hash_of(whole));
}

TEST(Attention, NeverReadsOutsideItsWindows) {
  test::RandomAttention attention({300, 4, 1, 64, 64, 100});
  ThreadPool pool(1);
  const std::vector<float> clean = attention.compute(pool, 250, 270);
  constexpr Half kNan = 0x7E00;
  for (std::vector<Half>* cache : {&attention.keys, &attention.values}) {
    std::fill_n(cache->begin(), 151 * 64, kNan);
    std::fill(cache->begin() + 270 * 64, cache->end(), kNan);
  }
  EXPECT_EQ(hash_of(attention.compute(pool, 250, 270)), hash_of(clean));
}

TEST(Activations, MatchTheirDefinitions) {
  const std::vector<float> x = Noise(1).floats(4001, 12);
  std::vector<float> out(x.size());
  const auto check = [&](Activation f, double (*definition)(double)) {
    activate(f, x, {}, out);
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_NEAR(out[i], definition(x[i]), 1e-6 * std::abs(definition(x[i])) + 1e-7) << x[i];
    }
  };
  check(Activation::Sigmoid, [](double v) { return 1 / (1 + std::exp(-v)); });
  check(Activation::Silu, [](double v) { return v / (1 + std::exp(-v)); });
  check(Activation::Tanh, [](double v) { return std::tanh(v); });
  check(Activation::Softplus, [](double v) { return std::log1p(std::exp(v)); });
  check(Activation::Gelu, [](double v) {
    return v / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v)));
  });
}

RC_GTEST_PROP(Maximum, IsTheGreatestAtAnyLength, ()) {
  const auto length = *rc::gen::inRange<size_t>(1, 100);
  const std::vector<float> x = Noise(length).floats(length, 12);
  RC_ASSERT(maximum(x) == std::ranges::max(x));
}

TEST(Elementary, AgreesWithTheCLibrary) {
  for (const double x : Noise(2).floats(2000, 40)) {
    EXPECT_NEAR(elementary::exp(x) / std::exp(x), 1, 1e-14);
    EXPECT_NEAR(elementary::log(std::exp(x)), x, 1e-14);
    EXPECT_NEAR(elementary::turn(x * 1e5).cos, std::cos(x * 1e5), 1e-14);
    EXPECT_NEAR(elementary::turn(x * 1e5).sin, std::sin(x * 1e5), 1e-14);
  }
}

TEST(ThreadPool, RunsEachTaskOnce) {
  ThreadPool pool(4);
  for (size_t loop = 0; loop < 3000; ++loop) {
    std::vector<int> runs(loop % 23);
    pool.run(runs.size(), [&](size_t i) { ++runs[i]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(ThreadPool, PassesOnAFailureAndGoesOn) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.run(9, [](size_t) { throw std::runtime_error("no"); }), std::runtime_error);
  std::atomic<size_t> total = 0;
  pool.run(9, [&](size_t i) { total += i; });
  EXPECT_EQ(total, 36U);
}

TEST(ThreadPool, GivesEachOfSeveralCallersItsOwnTasksAndFailures) {
  ThreadPool pool(3);
  const auto call = [&](int caller) {
    for (size_t loop = 0; loop < 1000; ++loop) {
      std::vector<int> runs(2 + loop % 23);
      const auto task = [&](size_t i) {
        if (caller == 0 && i == loop % runs.size()) throw std::runtime_error("no");
        ++runs[i];
      };
      if (caller == 0) {
        ASSERT_THROW(pool.run(runs.size(), task), std::runtime_error);
      } else {
        pool.run(runs.size(), task);
        ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
      }
    }
  };
  const std::jthread callers[] = {std::jthread(call, 0), std::jthread(call, 1),
                                  std::jthread(call, 2)};
}

TEST(ThreadPool, ACallerDoesNotWaitForTheLoopOfAnother) {
  ThreadPool pool(2);
  std::atomic<size_t> total = 0;
  pool.run(
      2, [&](size_t) { std::jthread([&] { pool.run(9, [&](size_t i) { total += i; }); }).join(); });
  EXPECT_EQ(total, 72U);
}

}  // namespace
}  // namespace kvgraft::kernels
