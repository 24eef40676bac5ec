#include "kernels/matmul.h"

#include <array>
#include <utility>
#include <vector>

#include "kernels/scratch.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul.cpp"
#include <hwy/foreach_target.h>

#include "kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {
namespace {

// A kernel multiplies one panel by a tile of up to kTile inputs, which it has prepared in its own
// form: `input_size` values of type Input for each.

template <class FormatIn>
struct QuantisedKernel {
  using Format = FormatIn;
  using Input = Rounded<Format>;
  static constexpr size_t kSums = kManyRegisters ? 12 : 8;
  static constexpr size_t kTile = HWY_TARGET == HWY_SCALAR ? 1 : kSums * kLanes / Format::kPanel;

  static size_t input_size(size_t columns) { return columns / Format::kGroup; }

  static void prepare(std::span<const Product> tile, size_t columns, Input* out) {
    for (size_t column = 0; column < columns; column += Format::kGroup) {
      for (const Product& product : tile) round_group(product.input + column, *out++);
    }
  }

  static void multiply(const std::byte* panel, size_t columns, const Input* inputs, size_t count,
                       float* out) {
    static constexpr auto kTiles = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array{&dot_tile<Format, kIndex + 1>...};
    }(std::make_index_sequence<kTile>());
    kTiles[count - 1](panel, columns / Format::kValues, inputs, out);
  }
};

template <class T>
struct FloatKernel {
  using Format = Floats<T>;
  using Input = float;
  static constexpr size_t kTile = kTileRows;

  // The padding keeps a tile's inputs out of each other's cache sets.
  static size_t input_size(size_t columns) { return columns + 16; }

  static void prepare(std::span<const Product> tile, size_t columns, float* out) {
    for (const Product& product : tile) {
      std::copy_n(product.input, columns, out);
      out += input_size(columns);
    }
  }

  static void multiply(const std::byte* panel, size_t columns, const float* inputs, size_t count,
                       float* out) {
    gemm<T>({inputs, input_size(columns)}, {reinterpret_cast<const T*>(panel), kStrip},
            {out, kStrip}, count, columns, kStrip);
  }
};

/// Calls `use` with the kernel for `type`.
template <class Use>
auto with_kernel(WeightType type, const Use& use) {
  switch (type) {
    case WeightType::Q8_0:
      return use(QuantisedKernel<Q8_0>());
    case WeightType::Q4_0:
      return use(QuantisedKernel<Q4_0>());
    case WeightType::Q5_0:
      return use(QuantisedKernel<Q5_0>());
    case WeightType::Q4_K:
      return use(QuantisedKernel<KQuant<4>>());
    case WeightType::Q5_K:
      return use(QuantisedKernel<KQuant<5>>());
    case WeightType::Q6_K:
      return use(QuantisedKernel<Q6_K>());
    case WeightType::F16:
      return use(FloatKernel<hwy::float16_t>());
    case WeightType::BF16:
      return use(FloatKernel<hwy::bfloat16_t>());
    case WeightType::F32:
    case WeightType::Other:
      break;
  }
  return use(FloatKernel<float>());
}

/// How a slice of the weights falls into panels.
struct Panels {
  Panels(const Weights& weights, size_t height)
      : height(height),
        count((weights.rows + height - 1) / height),
        bytes(height * weights.row_bytes),
        last_height(weights.rows - (count - 1) * height) {}

  size_t rows_in(size_t panel) const { return panel + 1 < count ? height : last_height; }

  size_t height;
  size_t count;
  size_t bytes;
  size_t last_height;
};

Panels panels_of(const Weights& weights) {
  return {weights, with_kernel(weights.type, []<class K>(K) { return K::Format::kPanel; })};
}

const std::byte* source_row(const Weights& weights, size_t slice, size_t row) {
  return weights.data + (slice * weights.rows + row) * weights.row_bytes;
}

/// Decodes a panel of weights that have no kernel of their own. It lasts until the next call.
const std::byte* decode_panel(const Weights& weights, const std::byte* source, size_t rows) {
  thread_local Scratch scratch;
  float* decoded = scratch.reserve<float>(2 * kStrip * weights.columns);
  auto* panel = reinterpret_cast<std::byte*>(decoded + kStrip * weights.columns);
  for (size_t row = 0; row < rows; ++row) {
    weights.decode(source + row * weights.row_bytes, decoded + row * weights.columns);
  }
  pack_panel<Floats<float>>(reinterpret_cast<std::byte*>(decoded), rows, weights.columns, panel);
  return panel;
}

/// One call of Matrix::multiply.
template <class Kernel>
class Multiplication {
 public:
  Multiplication(const Weights& weights, const std::byte* packed, std::span<const Product> products)
      : weights_(weights), packed_(packed), panels_(weights, kHeight), products_(products) {
    thread_local Scratch scratch;
    inputs_ = scratch.reserve<Input>(products.size() * Kernel::input_size(weights.columns));
    for (size_t begin = 0, end = 0; begin < products.size(); begin = end) {
      while (end < products.size() && products[end].slice == products[begin].slice) ++end;
      add_slice(products.subspan(begin, end - begin));
    }
  }

  void run(ThreadPool& pool) const {
    pool.for_each(tiles_.size(), Kernel::kTile * weights_.columns,
                  [this](size_t i) { Kernel::prepare(tiles_[i], weights_.columns, inputs(i)); });

    // A task's weights stay in the second-level cache while all inputs pass them. Few inputs make
    // short tasks, so that the threads finish together.
    const size_t task_bytes = tiles_.size() > slices_.size() ? 64 << 10 : 16 << 10;
    const size_t step = weights_.type == WeightType::Other ? 1 : 1 + task_bytes / panels_.bytes;
    const size_t tasks = (panels_.count + step - 1) / step;
    pool.run(slices_.size() * tasks, [&](size_t task) {
      const size_t first = task % tasks * step;
      compute(slices_[task / tasks], first, std::min(panels_.count, first + step));
    });
  }

 private:
  using Input = typename Kernel::Input;
  static constexpr size_t kHeight = Kernel::Format::kPanel;

  struct Slice {
    size_t index;
    size_t first_tile;
    size_t end_tile;
  };

  void add_slice(std::span<const Product> products) {
    const size_t count = (products.size() + Kernel::kTile - 1) / Kernel::kTile;
    slices_.push_back({products.front().slice, tiles_.size(), tiles_.size() + count});
    for (size_t i = 0; i < count; ++i) {
      const size_t begin = products.size() * i / count;
      tiles_.push_back(products.subspan(begin, products.size() * (i + 1) / count - begin));
    }
  }

  Input* inputs(size_t tile) const {
    const auto first = static_cast<size_t>(tiles_[tile].data() - products_.data());
    return inputs_ + first * Kernel::input_size(weights_.columns);
  }

  void compute(const Slice& slice, size_t first, size_t end) const {
    const std::byte* panels =
        weights_.type == WeightType::Other
            ? decode_panel(weights_, source_row(weights_, slice.index, first * kHeight),
                           panels_.rows_in(first))
            : packed_ + (slice.index * panels_.count + first) * panels_.bytes;
    HWY_ALIGN float out[Kernel::kTile * kHeight];
    for (size_t t = slice.first_tile; t < slice.end_tile; ++t) {
      const std::span<const Product> tile = tiles_[t];
      for (size_t panel = first; panel < end; ++panel) {
        Kernel::multiply(panels + (panel - first) * panels_.bytes, weights_.columns, inputs(t),
                         tile.size(), out);
        for (size_t i = 0; i < tile.size(); ++i) {
          transform(
              tile[i].output + panel * kHeight, panels_.rows_in(panel),
              [](VF v) HWY_ATTR { return v; }, out + i * kHeight);
        }
      }
    }
  }

  const Weights& weights_;
  const std::byte* packed_;
  Panels panels_;
  std::span<const Product> products_;
  Input* inputs_;
  std::vector<std::span<const Product>> tiles_;
  std::vector<Slice> slices_;
};

}  // namespace

size_t packed_size(const Weights& weights) {
  const Panels panels = panels_of(weights);
  return weights.type == WeightType::Other ? 0 : weights.slices * panels.count * panels.bytes;
}

void pack(ThreadPool& pool, const Weights& weights, std::byte* packed,
          const std::function<void(std::span<const std::byte>)>& on_packed) {
  const Panels panels = panels_of(weights);
  const size_t total = packed_size(weights) / panels.bytes;
  const size_t step = 1 + (8 << 20) / panels.bytes;
  const auto source = [&](size_t i) {
    return source_row(weights, i / panels.count, i % panels.count * panels.height);
  };
  for (size_t first = 0; first < total; first += step) {
    const size_t end = std::min(total, first + step);
    pool.for_each(end - first, panels.bytes / 4, [&](size_t offset) {
      const size_t i = first + offset;
      with_kernel(weights.type, [&]<class K>(K) {
        pack_panel<typename K::Format>(source(i), panels.rows_in(i % panels.count),
                                       weights.columns / K::Format::kValues,
                                       packed + i * panels.bytes);
      });
    });
    if (on_packed) on_packed({source(first), source(end)});
  }
}

void multiply(ThreadPool& pool, const Weights& weights, const std::byte* packed,
              std::span<const Product> products) {
  with_kernel(weights.type,
              [&]<class K>(K) { Multiplication<K>(weights, packed, products).run(pool); });
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(packed_size);
HWY_EXPORT(pack);
HWY_EXPORT(multiply);

size_t Matrix::packed_size(const Weights& weights) {
  return HWY_DYNAMIC_DISPATCH(packed_size)(weights);
}

Matrix::Matrix(ThreadPool& pool, Weights weights, std::span<std::byte> storage,
               const std::function<void(std::span<const std::byte>)>& on_packed)
    : weights_(std::move(weights)), packed_(storage.data()) {
  HWY_DYNAMIC_DISPATCH(pack)(pool, weights_, packed_, on_packed);
}

void Matrix::multiply(ThreadPool& pool, std::span<const Product> products) const {
  HWY_DYNAMIC_DISPATCH(multiply)(pool, weights_, packed_, products);
}

}  // namespace kvgraft::kernels
#endif
