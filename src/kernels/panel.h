#pragma once

#include <cstddef>
#include <span>

#include "kernels/codebook.h"

namespace kvgraft::kernels {

/// output[rows] = matrix[slice] input[columns].
struct Product {
  size_t slice = 0;
  const float* input = nullptr;
  float* output = nullptr;
};

/// A few products that are computed together, with their inputs in the kernel's own form.
struct Tile {
  std::span<const Product> products;
  std::byte* inputs = nullptr;
};

/// Some packed rows of a matrix.
struct Panel {
  const std::byte* data = nullptr;
  size_t columns = 0;
  size_t first_row = 0;
  size_t rows = 0;  ///< Without the padding.
  const Codebook* codebook = nullptr;
};

/// How the current instruction set multiplies panels of one type.
struct PanelKernel {
  size_t height;     ///< Of a panel, in rows.
  size_t tile_size;  ///< The most products in a tile.
  /// The room that one input takes in a tile.
  size_t (*input_bytes)(size_t columns);
  /// Fills `tile.inputs`.
  void (*prepare)(const Tile& tile, size_t columns);
  /// Writes the panel's rows of each product's output.
  void (*multiply)(const Panel& panel, std::span<const Tile> tiles);
};

/// `type` must be a tuned one.
const PanelKernel& panel_kernel(WeightType type);

}  // namespace kvgraft::kernels
