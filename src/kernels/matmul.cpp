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

/// Cuts products into runs of one slice. Many are cut further, so that a thread keeps to the
/// inputs and outputs that its cache holds from the kernels before and after.
std::vector<size_t> ends_of_runs(std::span<const Product> products) {
  constexpr size_t kLongestRun = 128;
  std::vector<size_t> ends;
  for (size_t begin = 0, end = 0; begin < products.size(); begin = end) {
    while (end < products.size() && products[end].slice == products[begin].slice) ++end;
    const size_t count = (end - begin + kLongestRun - 1) / kLongestRun;
    for (size_t i = 1; i <= count; ++i) ends.push_back(begin + (end - begin) * i / count);
  }
  return ends;
}

/// The products with one matrix, cut into tiles, and its panels, dealt out to tasks.
struct Batch {
  Batch(const Multiplication& work, std::span<const size_t> run_ends, size_t first_task)
      : work(work),
        panels(work.matrix->weights()),
        input_bytes(panels.kernel.input_bytes(work.matrix->weights().columns)),
        // Tasks are short, so that the threads finish together.
        panels_each(1 + (16 << 10) / panels.bytes),
        first_task(first_task),
        end_task(first_task + (panels.in_slice + panels_each - 1) / panels_each) {
    const size_t most = panels.kernel.tile_size;
    size_t begin = 0;
    for (const size_t end : run_ends) {
      const size_t count = (end - begin + most - 1) / most;
      runs.push_back({tiles.size(), count});
      for (size_t i = 0; i < count; ++i) {
        const size_t first = begin + (end - begin) * i / count;
        const size_t next = begin + (end - begin) * (i + 1) / count;
        tiles.push_back({work.products.subspan(first, next - first)});
      }
      begin = end;
    }
  }

  void place_inputs(std::byte* memory) {
    for (Tile& tile : tiles) {
      tile.inputs = memory;
      memory += tile.products.size() * input_bytes;
    }
  }

  void compute(size_t run, size_t task) const {
    const auto some = std::span(tiles).subspan(runs[run].first_tile, runs[run].tile_count);
    const size_t first = (task - first_task) * panels_each;
    for (size_t i = first; i < std::min(panels.in_slice, first + panels_each); ++i) {
      const size_t index = some[0].products[0].slice * panels.in_slice + i;
      panels.kernel.multiply(panels.get(index, work.matrix->packed().data()), some);
    }
  }

  struct Run {
    size_t first_tile;
    size_t tile_count;
  };

  Multiplication work;
  Panels panels;
  size_t input_bytes;
  size_t panels_each;
  size_t first_task;  ///< Among the tasks of a run.
  size_t end_task;
  std::vector<Tile> tiles;
  std::vector<Run> runs;
};

/// Prepares the inputs once for each form that a batch needs.
void prepare_inputs(ThreadPool& pool, std::span<Batch> batches) {
  const auto form = [](const Batch& batch) { return batch.panels.kernel.prepare; };
  thread_local std::vector<Scratch> scratches;
  scratches.resize(std::max(scratches.size(), batches.size()));
  for (size_t i = 0; i < batches.size(); ++i) {
    Batch& batch = batches[i];
    const size_t first = std::ranges::find(batches, form(batch), form) - batches.begin();
    batch.place_inputs(
        scratches[first].reserve<std::byte>(batch.work.products.size() * batch.input_bytes));
    if (first < i) continue;
    const size_t columns = batch.work.matrix->weights().columns;
    pool.for_each(batch.tiles.size(), batch.panels.kernel.tile_size * columns,
                  [&](size_t tile) { form(batch)(batch.tiles[tile], columns); });
  }
}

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
  multiply_together(pool, {{{this, products}}});
}

void multiply_together(ThreadPool& pool, std::span<const Multiplication> all, Matrix::Bytes next) {
  const std::vector<size_t> run_ends = ends_of_runs(all[0].products);
  std::vector<Batch> batches;
  batches.reserve(all.size());
  for (const Multiplication& work : all) {
    batches.emplace_back(work, run_ends, batches.empty() ? 0 : batches.back().end_task);
  }
  prepare_inputs(pool, batches);
  const size_t tasks = batches.back().end_task;
  const auto compute = [tasks, those = std::span(batches)](size_t i) {
    std::ranges::upper_bound(those, i % tasks, {}, &Batch::end_task)->compute(i / tasks, i % tasks);
  };
  pool.run(run_ends.size() * tasks, compute, run_ends.size() == 1 ? next : Matrix::Bytes());
}

}  // namespace kvgraft::kernels
