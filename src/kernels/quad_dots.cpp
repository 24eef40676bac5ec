#include "kernels/quad_dots.h"

#include <hwy/detect_targets.h>
#include <sys/auxv.h>

#include <atomic>

namespace kvgraft::kernels {
namespace {

std::atomic<bool> are_barred = false;

}  // namespace

bool has_quad_dots([[maybe_unused]] int64_t targets) {
#if defined(__x86_64__)
  return ((targets & (HWY_AVX3 | HWY_AVX3_DL)) != 0 && __builtin_cpu_supports("avx512vnni")) ||
         ((targets & HWY_AVX2) != 0 && __builtin_cpu_supports("avxvnni"));
#elif defined(__aarch64__)
  return (targets & HWY_ALL_NEON) != 0 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool uses_quad_dots(int64_t target) { return !are_barred && has_quad_dots(target); }

void bar_quad_dots(bool barred) { are_barred = barred; }

}  // namespace kvgraft::kernels
