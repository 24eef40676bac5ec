#include "kernels/recurrent.h"

#include "kernels/scratch.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {
namespace {

/// Scans kVectors vectors of inputs from `first` on, of which each has `lanes` in use.
template <size_t kVectors>
HWY_INLINE void scan_strip(const ScanStep& step, VF decay, size_t first, size_t lanes, float* state,
                           float* out) {
  VF inputs[kVectors];
  VF sums[kVectors];
  for (size_t v = 0; v < kVectors; ++v) {
    inputs[v] = hn::LoadN(df, &step.input[first + v * kLanes], lanes) * splat(step.time);
    sums[v] = hn::Zero(df);
  }
  for (size_t i = 0; i < step.writer.size(); ++i) {
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      float* cell = state + i * step.input.size() + first + v * kLanes;
      const VF old = lanes == kLanes ? load(cell) : hn::LoadN(df, cell, lanes);
      const VF next = fma(inputs[v], splat(step.writer[i]), old * decay);
      lanes == kLanes ? store(next, cell) : hn::StoreN(next, df, cell, lanes);
      sums[v] = fma(next, splat(step.reader[i]), sums[v]);
    }
  }
  for (size_t v = 0; v < kVectors; ++v) hn::StoreN(sums[v], df, out + first + v * kLanes, lanes);
}

}  // namespace

void scan_step(const ScanStep& step, std::span<float> state, std::span<float> out) {
  const VF decay = exp(splat(step.time * step.rate));
  size_t first = 0;
  for (; first + 4 * kLanes <= out.size(); first += 4 * kLanes) {
    scan_strip<4>(step, decay, first, kLanes, state.data(), out.data());
  }
  for (; first < out.size(); first += kLanes) {
    scan_strip<1>(step, decay, first, std::min(kLanes, out.size() - first), state.data(),
                  out.data());
  }
}

void delta_step(const DeltaStep& step, std::span<float> state, std::span<float> out) {
  const size_t size = step.value.size();
  thread_local Scratch scratch;
  float* error = scratch.reserve<float>(size + step.log_decay.size());
  float* decay = error + size;
  transform(
      decay, step.log_decay.size(), [](VF g) HWY_ATTR { return exp(g); }, step.log_decay.data());
  const auto decay_of = [&](size_t i) { return decay[step.log_decay.size() == 1 ? 0 : i]; };

  // What the decayed state recalls for the key, and by how much that misses the value.
  std::fill_n(error, size, 0.0F);
  for (size_t i = 0; i < step.key.size(); ++i) {
    const VF weight = splat(decay_of(i) * step.key[i]);
    transform(
        error, size, [&](VF sum, VF s) HWY_ATTR { return fma(s, weight, sum); }, error,
        &state[i * size]);
  }
  transform(
      error, size, [&](VF v, VF recalled) HWY_ATTR { return (v - recalled) * splat(step.beta); },
      step.value.data(), error);

  // The state decays and learns the miss; then the query reads it.
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  std::ranges::fill(out, 0.0F);
  for (size_t i = 0; i < step.key.size(); ++i) {
    float* row = &state[i * size];
    const VF kept = splat(decay_of(i));
    const VF key = splat(step.key[i]);
    const VF query = splat(step.query[i] * scale);
    transform(row, size, [&](VF s, VF e) HWY_ATTR { return fma(e, key, s * kept); }, row, error);
    transform(
        out.data(), size, [&](VF sum, VF s) HWY_ATTR { return fma(s, query, sum); }, out.data(),
        row);
  }
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(delta_step);
HWY_EXPORT(scan_step);

void scan_step(const ScanStep& step, std::span<float> state, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(scan_step)(step, state, out);
}

void delta_step(const DeltaStep& step, std::span<float> state, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(delta_step)(step, state, out);
}

void convolve(std::span<const float> inputs, std::span<const float> taps, float* out,
              size_t stride) {
  for (size_t t = 0; t + taps.size() <= inputs.size(); ++t) {
    float sum = 0;
    for (size_t i = 0; i < taps.size(); ++i) sum += inputs[t + i] * taps[i];
    out[t * stride] = sum;
  }
}

}  // namespace kvgraft::kernels
#endif
