#include "kernels/matmul.h"

#include <algorithm>
#include <vector>

#include "kernels/scratch.h"

namespace kvgraft::kernels {
namespace {

/// How a stack of matrices falls into panels, which are numbered through all its slices.
class Panels {
 public:
  explicit Panels(const Weights& weights)
      : type(weights.type == WeightType::Other ? WeightType::F32 : weights.type),
        kernel(panel_kernel(type)),
        in_slice((weights.rows + kernel.height - 1) / kernel.height),
        blocks(weights.columns / layout_of(type).values),
        bytes(kernel.height * blocks * layout_of(type).packed_bytes()),
        weights_(weights) {}

  const std::byte* source(size_t index) const {
    return weights_.data +
           (index / in_slice * weights_.rows + first_row(index)) * weights_.row_bytes;
  }

  void pack(size_t index, const std::byte* from, std::byte* to) const {
    pack_panel(type, from, rows(index), blocks, kernel.height, to);
  }

  /// A panel that had to be decoded lasts until this thread's next call.
  Panel get(size_t index, const std::byte* packed) const {
    return {weights_.type == WeightType::Other ? decode(index) : packed + index * bytes,
            weights_.columns, first_row(index), rows(index), weights_.codebook};
  }

  const WeightType type;  ///< As the kernel sees it.
  const PanelKernel& kernel;
  const size_t in_slice;
  const size_t blocks;  ///< In a row.
  const size_t bytes;   ///< Of a panel.

 private:
  size_t first_row(size_t index) const { return index % in_slice * kernel.height; }
  size_t rows(size_t index) const {
    return std::min(kernel.height, weights_.rows - first_row(index));
  }

  const std::byte* decode(size_t index) const {
    thread_local Scratch scratch;
    auto* decoded = scratch.reserve<std::byte>(2 * bytes);
    weights_.decode(source(index), reinterpret_cast<float*>(decoded), rows(index) * blocks);
    pack(index, decoded, decoded + bytes);
    return decoded + bytes;
  }

  const Weights& weights_;
};

/// The products of one call, cut into tiles.
struct Batch {
  struct Slice {
    size_t index;
    size_t first_tile;
    size_t tile_count;
  };

  Batch(const PanelKernel& kernel, size_t columns, std::span<const Product> products) {
    thread_local Scratch scratch;
    const size_t input_bytes = kernel.input_bytes(columns);
    auto* inputs = scratch.reserve<std::byte>(products.size() * input_bytes);
    for (size_t begin = 0, end = 0; begin < products.size(); begin = end) {
      while (end < products.size() && products[end].slice == products[begin].slice) ++end;
      const size_t count = (end - begin + kernel.tile_size - 1) / kernel.tile_size;
      slices.push_back({products[begin].slice, tiles.size(), count});
      for (size_t i = 0; i < count; ++i) {
        const size_t first = begin + (end - begin) * i / count;
        const size_t next = begin + (end - begin) * (i + 1) / count;
        tiles.push_back({products.subspan(first, next - first), inputs + first * input_bytes});
      }
    }
  }

  std::vector<Tile> tiles;
  std::vector<Slice> slices;
};

}  // namespace

size_t Matrix::packed_size(const Weights& weights) {
  const Panels panels(weights);
  return weights.type == WeightType::Other ? 0 : weights.slices * panels.in_slice * panels.bytes;
}

void Matrix::pack(ThreadPool& pool, const Weights& weights,
                  const std::function<void(Bytes packed, Bytes source)>& take) {
  const Panels panels(weights);
  const size_t total = packed_size(weights) / panels.bytes;
  const size_t step = std::min(total, 1 + (4 << 20) / panels.bytes);
  Scratch scratch;
  auto* piece = scratch.reserve<std::byte>(step * panels.bytes);
  for (size_t first = 0; first < total; first += step) {
    const size_t count = std::min(step, total - first);
    pool.for_each(count, panels.bytes / 4, [&](size_t i) {
      panels.pack(first + i, panels.source(first + i), piece + i * panels.bytes);
    });
    take({piece, count * panels.bytes}, {panels.source(first), panels.source(first + count)});
  }
}

void Matrix::multiply(ThreadPool& pool, std::span<const Product> products) const {
  const Panels panels(weights_);
  const PanelKernel& kernel = panels.kernel;
  const Batch batch(kernel, weights_.columns, products);
  pool.for_each(batch.tiles.size(), kernel.tile_size * weights_.columns,
                [&](size_t i) { kernel.prepare(batch.tiles[i], weights_.columns); });

  // Tasks are short, so that the threads finish together.
  const size_t step = 1 + (16 << 10) / panels.bytes;
  const size_t tasks = (panels.in_slice + step - 1) / step;
  pool.run(batch.slices.size() * tasks, [&](size_t task) {
    const Batch::Slice& slice = batch.slices[task / tasks];
    const std::span tiles = std::span(batch.tiles).subspan(slice.first_tile, slice.tile_count);
    const size_t first = task % tasks * step;
    for (size_t i = first; i < std::min(panels.in_slice, first + step); ++i) {
      kernel.multiply(panels.get(slice.index * panels.in_slice + i, packed_), tiles);
    }
  });
}

}  // namespace kvgraft::kernels
