#include "kernels/panel.h"

#include <array>
#include <utility>

#include "kernels/quad_dots.h"
#include "kernels/scratch.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/panel.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/formats-inl.h"
#include "kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kPanelVectors = kPanelRows / kLanes;
/// A tile's sums stay in registers: this many inputs, times this many vectors of rows.
template <Method kHow>
constexpr size_t kTileInputs = HWY_TARGET == HWY_SCALAR ? 1
                               : kHow.is_pairwise()     ? 4
                                                        : 6;
constexpr size_t kTileVectors = 2;
/// How far reading fetches ahead of itself.
constexpr size_t kAhead = 8192;

HWY_INLINE void fetch_outputs(const Panel& panel, const Tile& tile) {
  for (const Product& product : tile.products) {
    fetch_for_writing(product.output + panel.first_row);
    fetch_for_writing(product.output + panel.first_row + kPanelRows - 1);
  }
}

/// Copies sums[product][height] to the products' outputs.
HWY_NOINLINE void write_outputs(const Panel& panel, const Tile& tile, const float* sums,
                                size_t height) {
  for (const Product& product : tile.products) {
    transform(product.output + panel.first_row, panel.rows, [](VF v) HWY_ATTR { return v; }, sums);
    sums += height;
  }
}

/// What reading fetches meanwhile: from `distance` past its start, `pace` bytes for each line read.
struct Fetch {
  size_t distance = kAhead;
  size_t pace = Lookahead::kLine;
};

/// Reads `columns` of a panel from `first` on, and calls `use(index, vector, groups)` with the
/// groups of kVectors vectors of rows at a time.
template <WeightType kType, Method kHow, size_t kVectors, class Use>
HWY_INLINE void for_each_group(const Panel& panel, size_t first, size_t columns, Fetch fetch,
                               const Use& use) {
  constexpr Layout kLayout = layout_of(kType);
  constexpr size_t kRuns = kLayout.values / 32;
  constexpr size_t kParts = 32 / kLayout.group;
  constexpr size_t kBlockBytes = kLayout.packed_bytes() * kPanelRows;
  constexpr size_t kLines = (kBlockBytes + Lookahead::kLine - 1) / Lookahead::kLine;
  constexpr size_t kShares = kRuns * kPanelVectors / kVectors;
  const Codebook* codebook = panel.codebook;
  const std::byte* block = panel.data + first / kLayout.values * kBlockBytes;
  const std::byte* ahead_of_block = block + fetch.distance;
  for (size_t index = 0; index < columns / kLayout.group; block += kBlockBytes) {
    // A few whole lines at a time, as the CPU drops many of a burst.
    const std::byte* ahead = ahead_of_block;
    const auto fetch_lines = [&](size_t count) {
#pragma GCC unroll 32
      for (size_t line = 0; line < count; ++line, ahead += fetch.pace) hwy::Prefetch(ahead);
    };
    fetch_lines(kLines % kShares);
    for (size_t run = 0; run < kRuns; ++run, index += kParts) {
#pragma GCC unroll 1
      for (size_t vector = 0; vector < kPanelVectors; vector += kVectors) {
        fetch_lines(kLines / kShares);
        Run<kType> runs[kVectors];
#pragma GCC unroll 2
        for (size_t v = 0; v < kVectors; ++v)
          runs[v] = {block, (vector + v) * kLanes, run, codebook};
#pragma GCC unroll 2
        for (size_t part = 0; part < kParts; ++part) {
          const PackedGroup<kType, kHow> groups[] = {{&runs[0], part}, {&runs[kVectors - 1], part}};
          use(index + part, vector, groups);
        }
      }
    }
    ahead_of_block += kBlockBytes * fetch.pace / Lookahead::kLine;
  }
}

/// Multiplies each group as it is read, which for a few inputs keeps pace with memory.
template <WeightType kType, Method kHow, size_t kInputs>
HWY_NOINLINE HWY_FLATTEN void multiply_packed(const Panel& panel, const Tile& tile, Fetch fetch) {
  constexpr size_t kVectors = layout_of(kType).grid.width != 0 ? 1 : kTileVectors;
  const auto* inputs = reinterpret_cast<const Rounded<kHow>*>(tile.inputs);
  fetch_outputs(panel, tile);
  VF sums[kPanelVectors * kInputs];  // [vectors of a tile][input][vector]
#pragma GCC unroll 16
  for (VF& sum : sums) sum = hn::Zero(df);
  for_each_group<kType, kHow, kVectors>(
      panel, 0, panel.columns, kInputs > 1 ? fetch : Fetch(),
      [&](size_t index, size_t vector, const auto* groups) HWY_ATTR {
        const auto* these = inputs + index * kInputs;
        // Or the compiler would load the inputs once for all vectors, and run out of registers.
        if (kInputs > 1) asm volatile("" : "+r"(these));
        add_groups<kInputs, kVectors>(groups, these, sums + vector * kInputs);
      });
  HWY_ALIGN float out[kInputs * kPanelRows];
#pragma GCC unroll 16
  for (size_t i = 0; i < kInputs * kPanelVectors; ++i) {
    const size_t vector = i / (kInputs * kVectors) * kVectors + i % kVectors;
    store(sums[i], out + i / kVectors % kInputs * kPanelRows + vector * kLanes);
  }
  write_outputs(panel, tile, out, kPanelRows);
}

template <Method kHow>
using Unpacker = void (*)(const Panel&, size_t first, size_t columns, UnpackedGroup<kHow>* out);

/// Writes `columns` of a panel, from `first` on, as out[group][vector].
template <WeightType kType, Method kHow>
HWY_NOINLINE HWY_FLATTEN void unpack(const Panel& panel, size_t first, size_t columns,
                                     UnpackedGroup<kHow>* HWY_RESTRICT out) {
  for_each_group<kType, kHow, 1>(panel, first, columns, {},
                                 [&](size_t index, size_t vector, const auto* group) HWY_ATTR {
                                   UnpackedGroup<kHow> unpacked;
                                   unpacked.set(*group);
                                   out[index * kPanelVectors + vector] = unpacked;
                                 });
}

/// Adds groups[count][vector] times inputs[count][kInputs] to out[input][row]. Meanwhile it
/// fetches the `next` inputs, and some of the next `weights`.
template <Method kHow, size_t kInputs>
HWY_NOINLINE HWY_FLATTEN void add_tile(const UnpackedGroup<kHow>* HWY_RESTRICT groups,
                                       const Rounded<kHow>* HWY_RESTRICT inputs, size_t count,
                                       Sums start, float* HWY_RESTRICT out, const std::byte* next,
                                       Lookahead& weights) {
  constexpr size_t kShare = kInputs * sizeof(Rounded<kHow>) * kTileVectors / kPanelVectors;
  Lookahead::Walk walk(weights);
  for (size_t vector = 0; vector < kPanelVectors; vector += kTileVectors) {
    const auto place = [&](size_t i) {
      return out + i / kTileVectors * kPanelRows + (vector + i % kTileVectors) * kLanes;
    };
    VF sums[kInputs * kTileVectors];
#pragma GCC unroll 16
    for (size_t i = 0; i < kInputs * kTileVectors; ++i) {
      sums[i] = start == Sums::Start ? hn::Zero(df) : load(place(i));
    }
    for (size_t g = 0; g < count; ++g, next += kShare) {
#pragma GCC unroll 8
      for (size_t byte = 0; byte < kShare; byte += 64) hwy::Prefetch(next + byte);
      walk.step<4>();
      add_groups<kInputs, kTileVectors>(groups + g * kPanelVectors + vector, inputs + g * kInputs,
                                        sums);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kInputs * kTileVectors; ++i) store(sums[i], place(i));
  }
}

[[maybe_unused]] HWY_NOINLINE float* room_for_sums(size_t products) {
  thread_local Scratch scratch;
  return scratch.reserve<float>(products * kPanelRows);
}

/// Many inputs share the work of reading. The panel is unpacked a slab at a time, which stays in
/// the first-level cache while all the inputs pass it. 256 columns of it take `bytes`.
template <Method kHow>
HWY_NOINLINE void multiply_unpacked(const Panel& panel, std::span<const Tile> tiles,
                                    Unpacker<kHow> unpack, size_t bytes) {
  // A batch is cut into even tiles, so a tile of one is always alone.
  static constexpr auto kAdders = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&add_tile<kHow, kIndex + 2>...};
  }(std::make_index_sequence<kTileInputs<kHow> - 1>());
  constexpr size_t kSlab = kHow.wide ? 256 : 512;
  UnpackedGroup<kHow> groups[kSlab / kHow.group * kPanelVectors];
  constexpr size_t kTileSums = kTileInputs<kHow> * kPanelRows;
  float* sums = room_for_sums(tiles.size() * kTileInputs<kHow>);
  const size_t steps = tiles.size() * (256 / kHow.group) * (kPanelVectors / kTileVectors);

  for (size_t column = 0; column < panel.columns; column += kSlab) {
    const size_t columns = std::min(kSlab, panel.columns - column);
    const bool is_last = column + columns == panel.columns;
    unpack(panel, column, columns, groups);
    // Unpacking has fetched the bytes just after its own.
    Lookahead weights(panel.data + (column + columns) * bytes / 256 + kAhead, kSlab * bytes / 256);
    weights.set_pace(bytes / (4 * steps) + 1);
    const auto inputs_of = [&](const Tile& tile, size_t first) {
      return reinterpret_cast<const Rounded<kHow>*>(tile.inputs) +
             first / kHow.group * tile.products.size();
    };
    for (size_t t = 0; t < tiles.size(); ++t) {
      const Rounded<kHow>* next = t + 1 < tiles.size()
                                      ? inputs_of(tiles[t + 1], column)
                                      : inputs_of(tiles[0], is_last ? 0 : column + kSlab);
      if (is_last) fetch_outputs(panel, tiles[t]);
      kAdders[tiles[t].products.size() - 2](
          groups, inputs_of(tiles[t], column), columns / kHow.group,
          column == 0 ? Sums::Start : Sums::Continue, sums + t * kTileSums,
          reinterpret_cast<const std::byte*>(next), weights);
      if (is_last) write_outputs(panel, tiles[t], sums + t * kTileSums, kPanelRows);
    }
  }
}

/// The most inputs for which a type is multiplied as it is read. Unpacking pays sooner where
/// reading is costly, or where there are too few registers to read and multiply at once.
template <WeightType kType, Method kHow>
constexpr size_t kFewInputs =
    layout_of(kType).grid.width != 0 || (kHow.is_pairwise() && kType != Q8_0) ? 1
                                                                              : kTileInputs<kHow>;

template <WeightType kType, Method kHow>
void multiply_quantised(const Panel& panel, std::span<const Tile> tiles) {
  static constexpr auto kPacked = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&multiply_packed<kType, kHow, kIndex + 1>...};
  }(std::make_index_sequence<kFewInputs<kType, kHow>>());
  constexpr size_t kBytes =
      256 / layout_of(kType).values * layout_of(kType).packed_bytes() * kPanelRows;
  // With VNNI, the codes of Q8_0 are multiplied just as they lie.
  if constexpr (kTileInputs<kHow> > 1 && !(kType == Q8_0 && kHow.quad_dots && !kSignedBytes)) {
    const size_t count = tiles.back().products.end() - tiles.front().products.begin();
    if (count > kFewInputs<kType, kHow> * (kFewInputs<kType, kHow> > 1 ? 2 : 1)) {
      return multiply_unpacked<kHow>(panel, tiles, &unpack<kType, kHow>, kBytes);
    }
  }
  // Several tiles each fetch a part of the next panel.
  const size_t bytes = panel.columns * kBytes / 256;
  const size_t count = tiles.size();
  for (size_t t = 0; t < count; ++t) {
    const Fetch part{bytes + t * bytes / count, (Lookahead::kLine + count - 1) / count};
    kPacked[tiles[t].products.size() - 1](panel, tiles[t], count > 1 ? part : Fetch());
  }
}

/// Rounds a tile's inputs into [group][product].
template <Method kHow>
HWY_NOINLINE void round_tile(const Tile& tile, size_t columns, int zero) {
  auto* out = reinterpret_cast<Rounded<kHow>*>(tile.inputs);
  const size_t groups = columns / kHow.group;
  const size_t count = tile.products.size();
  for (size_t first = 0; first < groups; first += kLanes, out += kLanes * count) {
    for (size_t i = 0; i < count; ++i) {
      const auto* later = reinterpret_cast<const std::byte*>(out + kLanes * (count + i));
      for (size_t byte = 0; byte < kLanes * sizeof *out; byte += 64)
        fetch_for_writing(later + byte);
      round_groups<kHow>(tile.products[i].input + first * kHow.group,
                         std::min(kLanes, groups - first), zero, out + i, count);
    }
  }
}

template <Method kHow, int kCodeZero>
void round_inputs(const Tile& tile, size_t columns) {
  round_tile<kHow>(tile, columns, kCodeZero);
}

// The padding keeps a tile's inputs out of each other's cache sets.
size_t float_stride(size_t columns) { return columns + 16; }

void copy_inputs(const Tile& tile, size_t columns) {
  auto* out = reinterpret_cast<float*>(tile.inputs);
  for (const Product& product : tile.products) {
    std::copy_n(product.input, columns, out);
    out += float_stride(columns);
  }
}

template <class T>
void multiply_floats(const Panel& panel, std::span<const Tile> tiles) {
  HWY_ALIGN float out[kTileRows * kStrip];
  Lookahead nothing;
  for (const Tile& tile : tiles) {
    gemm<T, kStrip>({reinterpret_cast<const float*>(tile.inputs), float_stride(panel.columns)},
                    {reinterpret_cast<const T*>(panel.data), kStrip}, {out, kStrip},
                    {tile.products.size(), panel.columns, kStrip}, Sums::Start, nothing);
    write_outputs(panel, tile, out, kStrip);
  }
}

template <WeightType kType, bool kQuadDots>
constexpr PanelKernel make_kernel() {
  if constexpr (layout_of(kType).group == 0) {
    using Half = std::conditional_t<kType == F16, hwy::float16_t, hwy::bfloat16_t>;
    return {kStrip, kTileRows, [](size_t columns) { return float_stride(columns) * sizeof(float); },
            copy_inputs, multiply_floats<std::conditional_t<kType == F32, float, Half>>};
  } else {
    constexpr Layout kLayout = layout_of(kType);
    constexpr Method kHow(kLayout.group, kLayout.code_bits, kLayout.has_minimum(), kQuadDots);
    using Group = Rounded<kHow>;
    return {kPanelRows, kTileInputs<kHow>,
            [](size_t columns) { return columns / layout_of(kType).group * sizeof(Group); },
            round_inputs<kHow, kZero<kType>>, multiply_quantised<kType, kHow>};
  }
}

template <bool kQuadDots>
const PanelKernel* kernel_for(WeightType type) {
  static constexpr auto kKernels =
      for_each_type([]<WeightType kType> { return make_kernel<kType, kQuadDots>(); });
  return &kKernels.at(static_cast<size_t>(type));
}

}  // namespace

const PanelKernel* find_kernel(WeightType type) {
#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_SCALAR
  return kernel_for<HWY_TARGET == HWY_AVX3_DL>(type);
#else
  return uses_quad_dots(HWY_TARGET) ? kernel_for<true>(type) : kernel_for<false>(type);
#endif
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(find_kernel);

const PanelKernel& panel_kernel(WeightType type) {
  return *HWY_DYNAMIC_DISPATCH(find_kernel)(type);
}

}  // namespace kvgraft::kernels
#endif
