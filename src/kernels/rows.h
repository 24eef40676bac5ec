#pragma once

#include <cstdint>
#include <span>

/// Kernels on one row of floats. An output may be the same span as an input.
namespace kvgraft::kernels {

enum class Arithmetic { Add, Subtract, Multiply, Divide };
enum class Activation { Silu, Gelu, Sigmoid, Tanh, Softplus, Relu };

/// out = a `op` b, where `b` is as long as `a` or a single number.
void combine(Arithmetic op, std::span<const float> a, std::span<const float> b,
             std::span<float> out);

/// out = f(x), times `gain` unless that is empty.
void activate(Activation f, std::span<const float> x, std::span<const float> gain,
              std::span<float> out);

/// gpt-oss's gated unit: out = g sigmoid(alpha g) (u + 1), where g is `x` and u is `gain`, after g
/// is cut to `limit` from above and u from both sides.
void clamped_swiglu(std::span<const float> x, std::span<const float> gain, float alpha, float limit,
                    std::span<float> out);

/// out = x / sqrt(mean(x^2) + epsilon)
void rms_norm(std::span<const float> x, float epsilon, std::span<float> out);

/// out = rms_norm(x - mean(x))
void layer_norm(std::span<const float> x, float epsilon, std::span<float> out);

/// out = x / max(|x|, epsilon)
void l2_norm(std::span<const float> x, float epsilon, std::span<float> out);

/// out = softmax(scale x)
void softmax(std::span<const float> x, float scale, std::span<float> out);

float sum(std::span<const float> x);

/// The greatest of `x`, which must hold no NaN.
float maximum(std::span<const float> x);

/// Rounds to the nearest float16. What is out of range becomes the largest finite one, so that an
/// overflowing value cannot reach, through a weight of zero, the tokens that do not see it.
void to_halves(std::span<const float> x, std::span<uint16_t> out);

}  // namespace kvgraft::kernels
