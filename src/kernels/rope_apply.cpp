// The part of rope.h that needs Highway. The angles build without it, for bench/device.

#include "kernels/rope.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rope_apply.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

void rotate(std::span<const Rotations::Rotation> turns, Rope::Pairs pairs, const float* head,
            float* out) {
  const size_t count = turns.size();
  const auto turn = [&](auto d, size_t i) HWY_ATTR {
    hn::Vec<decltype(d)> cos, sin, x, y;
    hn::LoadInterleaved2(d, reinterpret_cast<const float*>(&turns[i]), cos, sin);
    if (pairs == Rope::Pairs::Adjacent) {
      hn::LoadInterleaved2(d, head + 2 * i, x, y);
    } else {
      x = hn::LoadU(d, head + i);
      y = hn::LoadU(d, head + count + i);
    }
    const auto first = x * cos - y * sin;
    const auto second = x * sin + y * cos;
    if (pairs == Rope::Pairs::Adjacent) {
      hn::StoreInterleaved2(first, second, d, out + 2 * i);
    } else {
      hn::StoreU(first, d, out + i);
      hn::StoreU(second, d, out + count + i);
    }
  };
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) turn(df, i);
  for (; i < count; ++i) turn(hn::CappedTag<float, 1>(), i);
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(rotate);

void Rotations::apply(size_t token, std::span<const float> head, std::span<float> out) const {
  HWY_DYNAMIC_DISPATCH(rotate)(table().subspan(token * count_, count_), pairs_, head.data(),
                               out.data());
  for (size_t i = 2 * count_; i < head.size(); ++i) out[i] = head[i];
}

}  // namespace kvgraft::kernels
#endif
