#include "kernels/isa.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "base/error.h"
#include "kernels/quad_dots.h"
#include "kernels/targets.h"
// After the choice of targets.
#include <hwy/targets.h>

namespace kvgraft::kernels {
namespace {

enum class QuadDots { IfPresent, Needed, Barred };

struct Isa {
  std::string_view name;
  int64_t targets;
  QuadDots quad_dots = QuadDots::IfPresent;
};

/// The best come first.
constexpr std::array kIsas = {Isa{"avx512", HWY_AVX3_DL | HWY_AVX3},
                              Isa{"cascadelake", HWY_AVX3, QuadDots::Needed},
                              Isa{"skylake", HWY_AVX3, QuadDots::Barred},
                              Isa{"avx-vnni", HWY_AVX2, QuadDots::Needed},
                              Isa{"avx2", HWY_AVX2, QuadDots::Barred},
                              Isa{"neon", HWY_ALL_NEON},
                              Isa{"scalar", HWY_SCALAR}};

std::atomic<const Isa*> selected = nullptr;

}  // namespace

std::vector<std::string_view> available_isas() {
  static const int64_t usable = (hwy::SupportedTargets() | HWY_SCALAR) & HWY_TARGETS;
  std::vector<std::string_view> names;
  for (const Isa& isa : kIsas) {
    if (isa.quad_dots == QuadDots::Needed && !has_quad_dots(isa.targets)) continue;
    if ((isa.targets & usable) != 0) names.push_back(isa.name);
  }
  return names;
}

std::string_view current_isa() {
  const Isa* isa = selected;
  return isa != nullptr ? isa->name : available_isas().front();
}

void select_isa(std::string_view name) {
  const std::vector<std::string_view> names = available_isas();
  if (std::ranges::find(names, name) == names.end()) {
    fail(ErrorKind::InvalidInput, "KVGRAFT_ISA={} is not available here; choose one of: {}", name,
         fmt::join(names, ", "));
  }
  if (name == current_isa()) return;
  const Isa& isa = *std::ranges::find(kIsas, name, &Isa::name);
  hwy::DisableTargets(~(isa.targets | HWY_SCALAR));
  bar_quad_dots(isa.quad_dots == QuadDots::Barred);
  selected = &isa;
}

}  // namespace kvgraft::kernels
