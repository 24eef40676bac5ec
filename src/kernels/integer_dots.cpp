#include "kernels/integer_dots.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_dots.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {

void integer_dots(std::span<const int8_t> rows, std::span<const int8_t> vector,
                  std::span<int32_t> out) {
  const int8_t* row = rows.data();
  for (int32_t& sum : out) {
    sum = 0;
    size_t at = 0;
#if HWY_TARGET != HWY_SCALAR
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::ScalableTag<int32_t> d32;
    const hn::Repartition<int16_t, decltype(d32)> d16;
    const hn::Rebind<int8_t, decltype(d16)> d8;
    auto sums = hn::Zero(d32);
    for (; at + hn::Lanes(d8) <= vector.size(); at += hn::Lanes(d8)) {
      sums += hn::WidenMulPairwiseAdd(d32, hn::PromoteTo(d16, hn::LoadU(d8, row + at)),
                                      hn::PromoteTo(d16, hn::LoadU(d8, vector.data() + at)));
    }
    sum = hn::ReduceSum(d32, sums);
#endif
    for (; at < vector.size(); ++at) sum += row[at] * vector[at];
    row += vector.size();
  }
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(integer_dots);

void integer_dots(std::span<const int8_t> rows, std::span<const int8_t> vector,
                  std::span<int32_t> out) {
  HWY_DYNAMIC_DISPATCH(integer_dots)(rows, vector, out);
}

}  // namespace kvgraft::kernels
#endif
