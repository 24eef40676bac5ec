#pragma once

#include <cstddef>
#include <span>

/// The steps of recurrent layers. They take one token at a time, so no split can change them.
namespace kvgraft::kernels {

/// A causal convolution of one channel: out[t * stride] = the dot product of `taps` with the
/// inputs from `t` on.
void convolve(std::span<const float> inputs, std::span<const float> taps, float* out,
              size_t stride);

/// What one token gives one head of a gated delta net.
struct DeltaStep {
  std::span<const float> query;
  std::span<const float> key;
  std::span<const float> value;
  std::span<const float> log_decay;  ///< One number, or one for each element of the key.
  float beta = 0;
};

/// Advances `state`, which is [key][value], and writes the head's output.
void delta_step(const DeltaStep& step, std::span<float> state, std::span<float> out);

/// What one token gives one head of a Mamba 2 layer.
struct ScanStep {
  std::span<const float> input;   ///< x
  std::span<const float> writer;  ///< B
  std::span<const float> reader;  ///< C, as long as B.
  float time = 0;                 ///< The step size, after its softplus.
  float rate = 0;                 ///< A: the logarithm of the decay in one unit of time.
};

/// Advances `state`, which is [writer][input], and writes the head's output.
void scan_step(const ScanStep& step, std::span<float> state, std::span<float> out);

}  // namespace kvgraft::kernels
