// Exact must also be right: each op is compared with ggml's own kernel for it.

#include <ggml-alloc.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <gtest/gtest.h>

#include <cmath>

#include "engine/exact/cpu_executor.h"
#include "kernels/cases.h"
#include "kvgraft/error.h"

namespace kvgraft::engine {
namespace {

class Ops : public testing::Test {
 protected:
  using Shape = std::vector<int64_t>;

  ggml_tensor* tensor(ggml_type type, const Shape& shape) {
    ggml_tensor* made = ggml_new_tensor(c, type, static_cast<int>(shape.size()), shape.data());
    made->buffer = weights_.get();
    return made;
  }

  ggml_tensor* random(const Shape& shape, ggml_type type = GGML_TYPE_F32) {
    ggml_tensor* made = tensor(type, shape);
    const std::vector<float> values = noise_.floats(ggml_nelements(made));
    ggml_quantize_chunk(type, values.data(), made->data, 0, ggml_nrows(made), shape[0], nullptr);
    return made;
  }

  ggml_tensor* integers(const Shape& shape, const std::vector<int32_t>& values) {
    ggml_tensor* made = tensor(GGML_TYPE_I32, shape);
    std::ranges::copy(values, static_cast<int32_t*>(made->data));
    return made;
  }

  std::vector<float> compute(ggml_tensor* result, Executor* executor) {
    ggml_cgraph* graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, result);
    std::memset(result->data, 0, ggml_nbytes(result));
    for (int i = 0; executor != nullptr && i < ggml_graph_n_nodes(graph); ++i) {
      executor->take(*ggml_graph_node(graph, i));
    }
    ggml_graph_compute_with_ctx(c, graph, 1);
    const auto* values = static_cast<const float*>(result->data);
    return {values, values + ggml_nelements(result)};
  }

  /// Ours runs first, so ggml's run also shows that the graph was left as it was.
  void expect_like_ggml(ggml_tensor* result, double relative_error = 1e-5) {
    const std::vector<float> ours = compute(result, &executor);
    ASSERT_EQ(executor.finish(), std::nullopt);
    const std::vector<float> theirs = compute(result, nullptr);
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < ours.size(); ++i) {
      error += std::pow(ours[i] - theirs[i], 2);
      size += std::pow(theirs[i], 2);
    }
    EXPECT_LT(std::sqrt(error / size), relative_error) << ggml_op_desc(result);
  }

  void SetUp() override {
    ggml_backend_buffer_set_usage(weights_.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  }

  kernels::ThreadPool pool{2};
  CpuExecutor executor{pool};
  ggml_context_ptr context{ggml_init({.mem_size = 64 << 20})};
  ggml_context* c = context.get();

 private:
  ggml_backend_buffer_ptr weights_{
      ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), 64)};
  test::Noise noise_{1};
};

TEST_F(Ops, MultiplyWeightsOfEveryKind) {
  for (const ggml_type type :
       {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
        GGML_TYPE_Q5_0, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K, GGML_TYPE_Q4_1,
        GGML_TYPE_Q5_1, GGML_TYPE_Q2_K, GGML_TYPE_Q3_K, GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS,
        GGML_TYPE_IQ3_XXS, GGML_TYPE_TQ2_0, GGML_TYPE_MXFP4}) {
    SCOPED_TRACE(ggml_type_name(type));
    // Both sides round the inputs, each in its own way.
    expect_like_ggml(ggml_mul_mat(c, random({512, 37}, type), random({512, 11})), 0.01);
    expect_like_ggml(ggml_mul_mat_id(c, random({256, 19, 4}, type), random({256, 1, 3}),
                                     integers({2, 3}, {3, 0, 1, 3, 0, 2})),
                     0.01);
  }
}

TEST_F(Ops, MultiplyEachHeadByItsOwnMatrix) {
  ggml_tensor* heads = ggml_permute(c, random({64, 6, 5, 2}), 0, 2, 1, 3);
  for (const int64_t matrices : {6, 3})
    expect_like_ggml(ggml_mul_mat(c, random({64, 19, matrices}), heads));
}

TEST_F(Ops, AttentionTemperatureIgnoresWhatTheHostComputed) {
  ggml_tensor* ones = ggml_fill(c, random({2, 1, 4}), 1);
  ggml_tensor* queries = ggml_rope(c, ones, integers({4}, {0, 6, 7, 900}), 0, 0);
  ggml_tensor* scaled = ggml_mul(c, queries, ggml_set_name(random({1, 1, 4}), "attn_scale"));
  compute(scaled, &executor);
  EXPECT_EQ(executor.finish(), "this model's attention temperature");

  executor.set_temperature({{.scale = 0.5F, .length = 8, .offset = 1}});
  const std::vector<float> factors = compute(scaled, &executor);
  EXPECT_EQ(executor.finish(), std::nullopt);
  const auto two = static_cast<float>(1 + std::log(2.0) / 2);
  const auto many = static_cast<float>(1 + std::log(113.0) / 2);
  EXPECT_EQ(factors, (std::vector<float>{1, 1, 1, 1, two, two, many, many}));
}

TEST_F(Ops, RotateWithEveryScaling) {
  ggml_tensor* heads = random({80, 3, 4});
  ggml_tensor* positions = integers({4}, {0, 1, 77, 900});
  ggml_tensor* divisors = ggml_scale_bias(c, random({32}), 3, 4);
  for (const int mode : {GGML_ROPE_TYPE_NORMAL, GGML_ROPE_TYPE_NEOX}) {
    const auto rope = [&](ggml_tensor* by, float scale, float yarn, float magnitude) {
      return ggml_rope_ext(c, heads, positions, by, 64, mode, 4096, 5e5F, scale, yarn, magnitude,
                           32, 1);
    };
    expect_like_ggml(rope(nullptr, 1, 0, 1), 1e-4);
    expect_like_ggml(rope(nullptr, 0.125F, 0, 1), 1e-4);
    expect_like_ggml(rope(divisors, 1, 0, 1), 1e-4);
    expect_like_ggml(rope(nullptr, 0.25F, 1, 0.9F), 1e-4);
  }
  ggml_tensor* axes = integers({16}, {0, 1, 2, 3, 9, 8, 7, 6, 40, 50, 60, 70, 0, 0, 0, 5});
  for (const int mode : {GGML_ROPE_TYPE_MROPE, GGML_ROPE_TYPE_IMROPE}) {
    int sections[] = {11, 9, 8, 2};
    expect_like_ggml(
        ggml_rope_multi(c, heads, axes, nullptr, 64, sections, mode, 0, 1e4F, 1, 0, 1, 32, 1),
        1e-4);
  }
}

TEST_F(Ops, AttendWithinWindowsOfTwoStreams) {
  constexpr int64_t kCells = 256;
  for (const int64_t tokens : {1, 30}) {
    ggml_tensor* mask = tensor(GGML_TYPE_F16, {kCells, tokens, 1, 2});
    for (int64_t i = 0; i < ggml_nelements(mask); ++i) {
      const int64_t age = 170 + i / kCells - i % kCells;
      static_cast<ggml_fp16_t*>(mask->data)[i] =
          ggml_fp32_to_fp16(age >= 0 && age < 150 ? 0 : -INFINITY);
    }
    for (const float cap : {0.0F, 1.5F}) {
      expect_like_ggml(ggml_flash_attn_ext(
                           c, random({40, tokens, 6, 2}), random({40, kCells, 2, 2}, GGML_TYPE_F16),
                           random({40, kCells, 2, 2}, GGML_TYPE_F16), mask, 1, 0, cap),
                       0.005);
    }
  }
}

TEST_F(Ops, AttendAroundARingOfQuantisedRowsWithSinks) {
  constexpr int64_t kCells = 256;
  for (const int64_t tokens : {1, 30}) {
    ggml_tensor* mask = tensor(GGML_TYPE_F16, {kCells, tokens});
    for (int64_t i = 0; i < ggml_nelements(mask); ++i) {
      const int64_t age = (390 + i / kCells - i % kCells) % kCells;
      static_cast<ggml_fp16_t*>(mask->data)[i] = ggml_fp32_to_fp16(age < 150 ? 0 : -INFINITY);
    }
    ggml_tensor* attention =
        ggml_flash_attn_ext(c, random({64, tokens, 6}), random({64, kCells, 2}, GGML_TYPE_Q8_0),
                            random({32, kCells, 2}, GGML_TYPE_Q8_0), mask, 0.5F, 0, 0);
    ggml_tensor* sinks = tensor(GGML_TYPE_F32, {6});
    std::ranges::copy(std::array{-9.F, 0.F, 2.F, 4.F, 6.F, 30.F}, static_cast<float*>(sinks->data));
    ggml_flash_attn_ext_add_sinks(attention, sinks);
    expect_like_ggml(attention, 0.02);
  }
}

TEST_F(Ops, ComputeRows) {
  ggml_tensor* x = random({38, 5, 3});
  for (const auto op : {ggml_add, ggml_sub, ggml_mul, ggml_div}) {
    for (const Shape& shape : {Shape{38, 5, 3}, Shape{38}, Shape{1, 5}}) {
      expect_like_ggml(op(c, x, random(shape)));
    }
  }
  for (const auto op : {ggml_silu, ggml_sigmoid, ggml_tanh, ggml_softplus, ggml_soft_max,
                        ggml_sum_rows, ggml_relu, ggml_sqr, ggml_swiglu, ggml_swiglu_swapped}) {
    expect_like_ggml(op(c, x));
  }
  // ggml looks GELU up in a table of float16.
  expect_like_ggml(ggml_gelu(c, x), 1e-3);
  expect_like_ggml(ggml_geglu_split(c, x, random({38, 5, 3})), 1e-3);
  expect_like_ggml(ggml_swiglu_oai(c, x, random({38, 5, 3}), 1.702F, 0.7F));
  expect_like_ggml(
      ggml_add_id(c, random({38, 2, 3}), random({38, 4}), integers({2, 3}, {3, 0, 1, 3, 0, 2})));
  expect_like_ggml(ggml_rms_norm(c, x, 0.01F));
  expect_like_ggml(ggml_norm(c, x, 0.01F));
  expect_like_ggml(ggml_l2_norm(c, x, 0.01F));
  expect_like_ggml(ggml_clamp(c, ggml_scale(c, x, 2), -0.5F, 1));
}

TEST_F(Ops, MoveRows) {
  ggml_tensor* x = random({6, 4, 2});
  ggml_tensor* turned = ggml_transpose(c, random({4, 6, 2}));
  expect_like_ggml(ggml_cont_2d(c, turned, 16, 3));
  expect_like_ggml(ggml_pad(c, x, 5, 0, 0, 0));
  expect_like_ggml(
      ggml_set_rows(c, ggml_fill(c, x, 3), random({6, 2, 2}), integers({2, 2}, {3, 0, 1, 2})));
  expect_like_ggml(ggml_repeat_4d(c, x, 12, 4, 6, 1));
  for (const int dimension : {0, 1, 2}) expect_like_ggml(ggml_concat(c, x, turned, dimension));
  expect_like_ggml(ggml_get_rows(c, x, ggml_argsort(c, random({4, 2}), GGML_SORT_ORDER_DESC)));
}

TEST_F(Ops, RunRecurrentLayers) {
  expect_like_ggml(ggml_ssm_conv(c, random({12, 7, 2}), random({4, 7})));
  ggml_tensor* scan = ggml_ssm_scan(
      c, ggml_scale(c, random({9, 85, 4, 3}), 0), random({85, 4, 5, 2}), random({4, 5, 2}),
      random({1, 4}), random({9, 2, 5, 2}), random({9, 2, 5, 2}), integers({2}, {2, 0}));
  expect_like_ggml(ggml_cont(c, ggml_view_1d(c, scan, 85 * 4 * 5 * 2, 0)));
  for (const int64_t gates : {1, 20}) {
    const auto small = [&](const Shape& shape) { return ggml_scale(c, random(shape), 0.3F); };
    ggml_tensor* net = ggml_gated_delta_net(
        c, small({20, 2, 5, 3}), small({20, 2, 5, 3}), random({20, 4, 5, 3}),
        small({gates, 4, 5, 3}), random({1, 4, 5, 3}), ggml_scale(c, random({1600, 1, 3}), 0));
    // The outputs alone: the state that follows them has a layout of our own.
    expect_like_ggml(ggml_cont(c, ggml_view_1d(c, net, 20 * 4 * 5 * 3, 0)));
  }
}

TEST_F(Ops, AnUncoveredNodeIsNamed) {
  compute(ggml_set_name(ggml_sin(c, random({8})), "sine"), &executor);
  EXPECT_EQ(executor.finish(), "SIN in sine");
  expect_like_ggml(ggml_silu(c, random({8})));
}

TEST_F(Ops, WhatAKernelThrowsWaitsUntilGgmlHasReturned) {
  ggml_tensor* rows = ggml_get_rows(c, random({8, 2}), integers({1}, {2}));
  EXPECT_NO_THROW(compute(rows, &executor));
  EXPECT_THROW(executor.finish(), Error);
  expect_like_ggml(ggml_silu(c, random({8})));
}

TEST_F(Ops, AnotherDeviceGetsWholeGraphsAndMayThrow) {
  struct Device : Executor {
    void compute(std::span<ggml_tensor* const> nodes) override {
      if (nodes.back()->op == GGML_OP_SQR) throw std::bad_alloc();
      for (const ggml_tensor* node : nodes) seen.emplace_back(ggml_op_desc(node));
    }
    std::vector<std::string> seen;
  } device;
  EXPECT_NO_THROW(compute(ggml_sqr(c, random({8})), &device));
  EXPECT_THROW(device.finish(), std::bad_alloc);
  compute(ggml_tanh(c, ggml_reshape_2d(c, ggml_silu(c, random({8})), 4, 2)), &device);
  EXPECT_EQ(device.finish(), std::nullopt);
  EXPECT_EQ(device.seen, (std::vector<std::string>{"SILU", "TANH"}));
}

}  // namespace
}  // namespace kvgraft::engine
