#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "device/ops.h"
#include "kernels/rope.h"

// Fixed inputs for every kernel that computes: the goldens of docs/kernels.md, and shapes that
// reach the paths which those do not.
namespace kvgraft::device {

/// Dense [row][head][size], seen as the [head][row][size] that attention takes.
Tensor by_head(const Handle& buffer, size_t size, size_t heads, size_t rows, size_t offset = 0);

/// `count` inputs, dealt to the slices in equal runs and multiplied `batch` at a time.
struct ProductCase {
  const Format* format;
  size_t slices, rows, columns, count, batch;
  int scale;

  std::vector<std::byte> weights() const;
  std::vector<float> inputs() const;
  size_t slice_of(size_t input) const { return input * slices / count; }
};

/// The last `tokens` of `positions`, each of which sees at most `window` of them.
struct AttentionCase {
  struct Inputs {
    std::vector<float> queries;               ///< [token][head][size]
    std::vector<kernels::Half> keys, values;  ///< [position or row of the ring][head][size]
    std::vector<kernels::Window> windows;
  };

  static constexpr float kScale = 0.125F;
  size_t positions, tokens, heads, kv_heads, key_size, value_size;
  size_t window = SIZE_MAX;
  float soft_cap = 0;
  size_t ring = 0;
  Attention::Plan plan{};

  Inputs inputs() const;
};

/// One operation on rows of `size` values, which are multiplied by `magnitude`.
struct RowCase {
  enum class Other { LayerNorm, Softmax, ToHalves, Terms };

  static constexpr float kParameter = 0.5F;
  std::variant<MapOp, ReduceOp, Other> op;
  size_t size = 1003;
  float magnitude = 1;

  /// `x`, which spans many orders of magnitude, and then `y`.
  std::vector<float> inputs() const;
};

/// One head, rotated by each token's position in turn.
struct RopeCase {
  kernels::Rope rope;

  std::vector<float> head() const;
  kernels::Rotations rotations() const;
  size_t tokens() const;
};

struct Case {
  std::string name;       ///< For a golden, its name in the fixture.
  std::string variation;  ///< What tells it from the others of that name.
  bool is_golden;
  std::variant<ProductCase, AttentionCase, RowCase, RopeCase> work;

  std::string title() const { return variation.empty() ? name : name + " (" + variation + ")"; }

  /// The bytes of the result.
  std::vector<std::byte> run(Device& device) const;
};

std::vector<Case> all_cases();

}  // namespace kvgraft::device
