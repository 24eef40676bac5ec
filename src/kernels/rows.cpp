#include "kernels/rows.h"

#include "kernels/elementary.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {
namespace {

using In = std::span<const float>;
using Out = std::span<float>;

template <class Op>
void combine_with(const Op& op, In a, In b, Out out) {
  if (b.size() == a.size()) return transform(out.data(), a.size(), op, a.data(), b.data());
  const VF number = splat(b[0]);
  transform(out.data(), a.size(), [&](VF x) HWY_ATTR { return op(x, number); }, a.data());
}

template <class F>
void activate_with(const F& f, In x, In gain, Out out) {
  if (gain.empty()) return transform(out.data(), x.size(), f, x.data());
  transform(
      out.data(), x.size(), [&](VF v, VF g) HWY_ATTR { return f(v) * g; }, x.data(), gain.data());
}

/// The tanh approximation of GELU, written with tanh(u) = 2 sigmoid(2u) - 1.
HWY_INLINE VF gelu(VF x) {
  constexpr float kTwiceRootOfTwoOverPi = 1.5957691216F;
  return x * sigmoid(splat(kTwiceRootOfTwoOverPi) * x * fma(splat(0.044715F) * x, x, splat(1)));
}

// It only ever meets one number for each head, so it need not be fast.
HWY_INLINE VF softplus(VF x) {
  HWY_ALIGN float lanes[kLanes];
  store(x, lanes);
  for (float& v : lanes) {
    if (v < 20) v = static_cast<float>(elementary::log(1 + elementary::exp(v)));
  }
  return load(lanes);
}

// Not a maximum: instruction sets disagree on that of +0 and -0.
HWY_INLINE VF relu(VF x) { return hn::IfThenElseZero(hn::Gt(x, splat(0)), x); }

void scale(In x, float factor, Out out) {
  transform(out.data(), x.size(), [&](VF v) HWY_ATTR { return v * splat(factor); }, x.data());
}

float sum_of_squares(In x) {
  return sum_of(x.data(), x.size(), [](VF sum, VF v) HWY_ATTR { return fma(v, v, sum); });
}

}  // namespace

void combine(Arithmetic op, In a, In b, Out out) {
  switch (op) {
    case Arithmetic::Add:
      return combine_with([](VF x, VF y) HWY_ATTR { return x + y; }, a, b, out);
    case Arithmetic::Subtract:
      return combine_with([](VF x, VF y) HWY_ATTR { return x - y; }, a, b, out);
    case Arithmetic::Multiply:
      return combine_with([](VF x, VF y) HWY_ATTR { return x * y; }, a, b, out);
    case Arithmetic::Divide:
      return combine_with([](VF x, VF y) HWY_ATTR { return x / y; }, a, b, out);
  }
}

void activate(Activation f, In x, In gain, Out out) {
  switch (f) {
    case Activation::Silu:
      return activate_with([](VF v) HWY_ATTR { return v * sigmoid(v); }, x, gain, out);
    case Activation::Gelu:
      return activate_with([](VF v) HWY_ATTR { return gelu(v); }, x, gain, out);
    case Activation::Sigmoid:
      return activate_with([](VF v) HWY_ATTR { return sigmoid(v); }, x, gain, out);
    case Activation::Tanh:
      return activate_with([](VF v) HWY_ATTR { return tanh(v); }, x, gain, out);
    case Activation::Softplus:
      return activate_with([](VF v) HWY_ATTR { return softplus(v); }, x, gain, out);
    case Activation::Relu:
      return activate_with([](VF v) HWY_ATTR { return relu(v); }, x, gain, out);
  }
}

void clamped_swiglu(In x, In gain, float alpha, float limit, Out out) {
  const auto unit = [&](VF v, VF u) HWY_ATTR {
    const VF g = hn::Min(v, splat(limit));
    return g * sigmoid(splat(alpha) * g) * (hn::Clamp(u, splat(-limit), splat(limit)) + splat(1));
  };
  transform(out.data(), x.size(), unit, x.data(), gain.data());
}

void rms_norm(In x, float epsilon, Out out) {
  scale(x, 1 / std::sqrt(sum_of_squares(x) / static_cast<float>(x.size()) + epsilon), out);
}

void l2_norm(In x, float epsilon, Out out) {
  scale(x, 1 / std::max(std::sqrt(sum_of_squares(x)), epsilon), out);
}

void softmax(In x, float factor, Out out) {
  scale(x, factor, out);
  exponentiate(out.data(), out.size(), max_of(out.data(), out.size()));
  scale(out, 1 / sum_of(out.data(), out.size()), out);
}

float sum(In x) { return sum_of(x.data(), x.size()); }

float maximum(In x) { return max_of(x.data(), x.size()); }

void to_halves(In x, std::span<uint16_t> out) {
  const hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> dh;
  const hn::RebindToUnsigned<decltype(dh)> d16;
  const auto round = [&](VF v) HWY_ATTR {
    return hn::BitCast(d16, hn::DemoteTo(dh, hn::Clamp(v, splat(-65504), splat(65504))));
  };
  size_t i = 0;
  for (; i + kLanes <= x.size(); i += kLanes) hn::StoreU(round(load(&x[i])), d16, &out[i]);
  const size_t rest = x.size() - i;
  if (rest > 0) hn::StoreN(round(hn::LoadN(df, &x[i], rest)), d16, &out[i], rest);
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(combine);
HWY_EXPORT(activate);
HWY_EXPORT(clamped_swiglu);
HWY_EXPORT(rms_norm);
HWY_EXPORT(l2_norm);
HWY_EXPORT(softmax);
HWY_EXPORT(sum);
HWY_EXPORT(maximum);
HWY_EXPORT(to_halves);

void combine(Arithmetic op, std::span<const float> a, std::span<const float> b,
             std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(combine)(op, a, b, out);
}

void activate(Activation f, std::span<const float> x, std::span<const float> gain,
              std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(activate)(f, x, gain, out);
}

void clamped_swiglu(std::span<const float> x, std::span<const float> gain, float alpha, float limit,
                    std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(clamped_swiglu)(x, gain, alpha, limit, out);
}

void rms_norm(std::span<const float> x, float epsilon, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(rms_norm)(x, epsilon, out);
}

void layer_norm(std::span<const float> x, float epsilon, std::span<float> out) {
  const float mean = sum(x) / static_cast<float>(x.size());
  combine(Arithmetic::Subtract, x, {&mean, 1}, out);
  rms_norm(out, epsilon, out);
}

void l2_norm(std::span<const float> x, float epsilon, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(l2_norm)(x, epsilon, out);
}

void softmax(std::span<const float> x, float scale, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(softmax)(x, scale, out);
}

float sum(std::span<const float> x) { return HWY_DYNAMIC_DISPATCH(sum)(x); }

float maximum(std::span<const float> x) { return HWY_DYNAMIC_DISPATCH(maximum)(x); }

void to_halves(std::span<const float> x, std::span<uint16_t> out) {
  HWY_DYNAMIC_DISPATCH(to_halves)(x, out);
}

}  // namespace kvgraft::kernels
#endif
