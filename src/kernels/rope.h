#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/for_each.h"

namespace kvgraft::kernels {

/// Rotary position embedding, with linear, per-frequency and YaRN scaling.
struct Rope {
  enum class Pairs { Adjacent, Halves };
  /// How the frequencies are dealt to the four position axes of a multi-section model.
  enum class Sections { None, InRuns, InTurn };

  size_t dims = 0;  ///< Leading values of a head that rotate.
  Pairs pairs = Pairs::Adjacent;
  float base = 10000;
  float scale = 1;      ///< Of positions.
  float magnitude = 1;  ///< Of the result.
  float yarn_mix = 0;   ///< 0 is no YaRN.
  float yarn_fast = 32;
  float yarn_slow = 1;
  int yarn_context = 0;
  Sections sections = Sections::None;
  std::array<int, 4> section_sizes{};
  const float* divisors = nullptr;  ///< One for each frequency, or null.

  bool operator==(const Rope&) const = default;
};

/// The rotations of a batch of tokens, computed once for all heads and layers.
class Rotations {
 public:
  struct Rotation {
    float cos;
    float sin;
  };

  /// `positions` is [axis][token], with four axes for a multi-section model and otherwise one.
  Rotations(const Rope& rope, std::span<const int32_t> positions,
            const ForEach& for_each = on_this_thread);

  /// Rotates one head of a token. `out` may be `head`.
  void apply(size_t token, std::span<const float> head, std::span<float> out) const;

  /// [token][frequency]
  std::span<const Rotation> table() const { return rotations_; }

 private:
  size_t count_;  ///< Of frequencies.
  Rope::Pairs pairs_;
  std::vector<Rotation> rotations_;
};

}  // namespace kvgraft::kernels
