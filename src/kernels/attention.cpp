#include "kernels/attention.h"

#include <vector>

#include "kernels/quantised_cache.h"
#include "kernels/scratch.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {
namespace {

/// Keys in a chunk. This is part of the arithmetic; the other sizes here only affect speed.
constexpr size_t kChunk = 128;
/// Queries that share one transposition of a chunk, and those whose scores are held at one time.
constexpr size_t kBandRows = 192;
constexpr size_t kBatchRows = 2 * kTileRows;
/// Added to strides of a power of two, which would crowd a column into a few cache sets.
constexpr size_t kSkew = 16;

using Float16 = hwy::float16_t;

Window operator&(Window a, Window b) {
  const size_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

Window operator|(Window a, Window b) {
  if (a.begin == a.end) return b;
  return b.begin == b.end ? a : Window{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

/// Keys are transposed this many at a time, in runs of eight of their values.
constexpr size_t kSlab = HWY_MAX_BYTES > 16 ? 16 : 8;

/// to[d][key] = from[key][d], for kSlab keys and eight values of each.
HWY_INLINE void transpose_slab(Strided<const Float16> from, Strided<Float16> to) {
#if HWY_TARGET == HWY_SCALAR
  for (size_t i = 0; i < 8 * kSlab; ++i) to[i % 8][i / 8] = from[i / 8][i % 8];
#else
  const hn::FixedTag<Half, kSlab> d;
  const auto run = [&](size_t key) HWY_ATTR {
    return hn::LoadU(hn::Full128<Half>(), reinterpret_cast<const Half*>(from[key]));
  };
  hn::Vec<decltype(d)> rows[8];
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; ++i) {
#if HWY_MAX_BYTES > 16
    rows[i] = hn::Combine(d, run(i + 8), run(i));
#else
    rows[i] = run(i);
#endif
  }
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {  // Three perfect shuffles swap row and column.
    hn::Vec<decltype(d)> next[8];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) {
      next[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + 4]);
      next[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + 4]);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; ++i) hn::StoreU(rows[i], d, reinterpret_cast<Half*>(to[i]));
#endif
}

/// Transposes the keys in `used`, and writes zeros for the others in `padded`. Meanwhile it
/// fetches later keys, and the `values`: each lies in a row of its own, which the CPU's prefetcher
/// does not follow.
void transpose_keys(Strided<const Float16> keys, Strided<const Float16> values, size_t size,
                    Window used, Window padded, Strided<Float16> to) {
  for (size_t first = padded.begin; first < padded.end; first += kSlab) {
    const Window slab = used & Window{first, first + kSlab};
    size_t d = 0;
    for (; slab.end - slab.begin == kSlab && d + 8 <= size; d += 8) {
      // Each run fetches as many bytes as it reads: one line of a quarter of the rows.
#pragma GCC unroll 4
      for (size_t i = 0; i < kSlab / 4; ++i) {
        const size_t key = first + d / 8 % 4 * (kSlab / 4) + i;
        hwy::Prefetch(keys[key + 2 * kSlab] + d / 32 * 32);
        hwy::Prefetch(values[key] + d / 32 * 32);
      }
      transpose_slab(keys.from(first, d), to.from(d, first));
    }
    for (; d < size; ++d) {
      std::fill_n(to[d] + first, kSlab, Float16());
      for (size_t key = slab.begin; key < slab.end; ++key) to[d][key] = keys[key][d];
    }
  }
}

void expand_blocks(const CacheBlock* blocks, size_t size, Float16* to) {
  const hn::Rebind<int8_t, hn::ScalableTag<float>> d8;
  const hn::Rebind<Float16, hn::ScalableTag<float>> dh;
  const hn::RebindToUnsigned<decltype(dh)> d16;
  for (const CacheBlock& block : std::span(blocks, size / CacheBlock::kValues)) {
    const VF scale = splat(hwy::F32FromF16Mem(&block.scale));
    for (size_t i = 0; i < CacheBlock::kValues; i += kLanes, to += kLanes) {
      const VF values = hn::ConvertTo(df, hn::PromoteTo(di, hn::LoadU(d8, block.quants + i)));
      hn::StoreU(hn::BitCast(d16, hn::DemoteTo(dh, values * scale)), d16,
                 reinterpret_cast<Half*>(to));
    }
  }
}

/// A softmax-weighted sum over some keys, not yet divided, in `value_size + 2` floats.
struct Partial {
  float& top() const { return data[0]; }    ///< The highest score; weights are relative to it.
  float& total() const { return data[1]; }  ///< The sum of the weights.
  float* sum() const { return data + 2; }

  void clear(size_t size) const {
    top() = -INFINITY;
    std::fill_n(&total(), size + 1, 0.0F);
  }

  void merge(float other_top, float other_total, const float* other_sum, size_t size) const {
    const bool rises = other_top > top();
    const float lower = exp(-std::abs(other_top - top()));
    const VF own = splat(rises ? lower : 1);
    const VF other = splat(rises ? 1 : lower);
    const auto mix = [&](VF a, VF b) HWY_ATTR { return fma(b, other, hn::Mul(a, own)); };
    transform(sum(), size, mix, sum(), other_sum);
    total() = hn::GetLane(mix(splat(total()), splat(other_total)));
    top() = std::max(top(), other_top);
  }

  /// Merges a score that has no value.
  void add_sink(float score, size_t size) const {
    const bool rises = score > top();
    const float lower = exp(-std::abs(score - top()));
    if (rises) transform(sum(), size, [&](VF v) HWY_ATTR { return v * splat(lower); }, sum());
    total() = rises ? total() * lower + 1 : total() + lower;
  }

  // Adding zero erases the sign of a zero, which can depend on the keys that were masked.
  void finish(float* out, size_t size) const {
    const VF inverse = splat(total() > 0 ? 1 / total() : 0);
    transform(out, size, [&](VF v) HWY_ATTR { return v * inverse + hn::Zero(df); }, sum());
  }

  float* data;
};

/// The queries of a run of tokens that share one key head. Each is a row.
struct Band {
  size_t stream;
  size_t kv_head;
  size_t first_token;
  size_t rows;
  Window window;  ///< Covers those of all its tokens.
};

size_t head_of(const Attention& a, const Band& band, size_t row) {
  const size_t group = a.heads / a.kv_heads;
  return band.kv_head * group + row % group;
}

template <class T>
T* vector_of(const Heads<T>& heads, const Attention& a, const Band& band, size_t row) {
  return heads.at(band.stream, band.first_token + row / (a.heads / a.kv_heads),
                  head_of(a, band, row));
}

/// Writes a row's output, from the partial of all its chunks.
void write_output(const Attention& a, const Band& band, size_t row, Partial merged) {
  if (!a.sinks.empty()) merged.add_sink(a.sinks[head_of(a, band, row)], a.value_size);
  merged.finish(vector_of(a.output, a, band, row), a.value_size);
}

/// Computes chunks for a band, in the calling thread's scratch memory.
class BandWorker {
 public:
  BandWorker(const Attention& attention, const Band& band)
      : a_(attention),
        band_(band),
        group_(a_.heads / a_.kv_heads),
        value_columns_(round_up(a_.value_size, kStrip)),
        queries_{nullptr, a_.key_size + kSkew},
        keys_{nullptr, kChunk + kSkew},
        values_{nullptr, value_columns_ + kSkew},
        scores_{nullptr, kChunk + kSkew},
        sums_{nullptr, values_.stride} {
    thread_local Scratch queries, keys, values, scores, sums;
    queries_.data = queries.reserve<float>(band.rows * queries_.stride);
    keys_.data = keys.reserve<Float16>(a_.key_size * keys_.stride);
    values_.data = values.reserve<Float16>(kChunk * values_.stride);
    scores_.data = scores.reserve<float>(kBatchRows * scores_.stride);
    sums_.data = sums.reserve<float>(kBatchRows * sums_.stride);

    const VF scale = splat(a_.soft_cap != 0 ? a_.scale / a_.soft_cap : a_.scale);
    for (size_t row = 0; row < band.rows; ++row) {
      transform(
          queries_[row], a_.key_size, [&](VF q) HWY_ATTR { return q * scale; },
          vector_of(a_.queries, a_, band, row));
    }
  }

  /// Calls `emit(row, top, total, sum)` for each row that sees a key of the chunk.
  template <class Emit>
  void compute(size_t chunk, const Emit& emit) {
    origin_ = chunk * kChunk;
    const Window used = within_chunk(band_.window);
    transpose_keys(keys_in(used), chunk_of(a_.values), a_.key_size, used, whole_strips(used),
                   keys_);
    const Strided<const Float16> values = values_in(used);
    for (size_t first = 0; first < band_.rows; first += kBatchRows) {
      const size_t count = std::min(kBatchRows, band_.rows - first);
      Window windows[kBatchRows];
      Window all;
      for (size_t i = 0; i < count; ++i) {
        const size_t token = band_.first_token + (first + i) / group_;
        windows[i] = within_chunk(a_.windows[band_.stream * a_.tokens + token]);
        all = all | windows[i];
      }
      if (all.begin == all.end) continue;

      const Window strips = whole_strips(all);
      gemm<Float16>(queries_.from(first, 0), keys_.from(0, strips.begin),
                    scores_.from(0, strips.begin), count, a_.key_size, strips.end - strips.begin);
      float tops[kBatchRows];
      float totals[kBatchRows];
      for (size_t i = 0; i < count; ++i) tops[i] = weigh(scores_[i], windows[i]);
      for (size_t i = 0; i < count; ++i) totals[i] = sum_of(scores_[i], kChunk);
      gemm<Float16>(scores_.from(0, all.begin), values.from(all.begin, 0), sums_, count,
                    all.end - all.begin, value_columns_);
      for (size_t i = 0; i < count; ++i) {
        if (windows[i].begin != windows[i].end) emit(first + i, tops[i], totals[i], sums_[i]);
      }
    }
  }

 private:
  Window within_chunk(Window window) const {
    const Window part = window & Window{origin_, origin_ + kChunk};
    return part.begin == part.end ? Window{} : Window{part.begin - origin_, part.end - origin_};
  }

  static Window whole_strips(Window window) {
    constexpr size_t kStep = std::max(kStrip, kSlab);
    return {window.begin / kStep * kStep, round_up(window.end, kStep)};
  }

  Strided<const Float16> chunk_of(const Heads<const Half>& heads) const {
    const Half* first =
        heads.at(band_.stream, a_.ring > 0 ? origin_ % a_.ring : origin_, band_.kv_head);
    return {reinterpret_cast<const Float16*>(first), heads.position_stride};
  }

  Strided<const Float16> keys_in(Window used) const {
    const Strided<const Float16> keys = chunk_of(a_.keys);
    if (!a_.quantised_keys) return keys;
    thread_local Scratch scratch;
    const size_t stride = a_.key_size + kSkew;
    const Strided<Float16> expanded{scratch.reserve<Float16>(kChunk * stride), stride};
    for (size_t key = used.begin; key < used.end; ++key) {
      expand_blocks(reinterpret_cast<const CacheBlock*>(keys[key]), a_.key_size, expanded[key]);
    }
    return expanded;
  }

  /// The chunk's values. They are copied if they are quantised, are read many times, or end within
  /// a strip.
  Strided<const Float16> values_in(Window used) const {
    const Strided<const Float16> values = chunk_of(a_.values);
    if (!a_.quantised_values && band_.rows <= kTileRows && a_.value_size == value_columns_)
      return values;
    for (size_t key = used.begin; key < used.end; ++key) {
      if (a_.quantised_values) {
        expand_blocks(reinterpret_cast<const CacheBlock*>(values[key]), a_.value_size,
                      values_[key]);
      } else {
        std::copy_n(values[key], a_.value_size, values_[key]);
      }
      std::fill(values_[key] + a_.value_size, values_[key] + value_columns_, Float16());
    }
    return values_;
  }

  /// Turns a row of scores into weights, zero outside `window`. Returns the highest score.
  float weigh(float* row, Window window) const {
    std::fill(row, row + window.begin, 0.0F);
    std::fill(row + window.end, row + kChunk, 0.0F);
    float* scores = row + window.begin;
    const size_t count = window.end - window.begin;
    if (a_.soft_cap != 0) {
      transform(
          scores, count, [this](VF s) HWY_ATTR { return tanh(s) * splat(a_.soft_cap); }, scores);
    }
    const float top = max_of(scores, count);
    exponentiate(scores, count, top);
    return top;
  }

  const Attention& a_;
  const Band& band_;
  size_t group_;
  size_t value_columns_;
  size_t origin_ = 0;        ///< The position of the current chunk.
  Strided<float> queries_;   ///< [row][key_size], scaled
  Strided<Float16> keys_;    ///< [key_size][kChunk]
  Strided<Float16> values_;  ///< [kChunk][value_size]
  Strided<float> scores_;    ///< [kBatchRows][kChunk]
  Strided<float> sums_;      ///< [kBatchRows][value_size]
};

Window chunks_of(Window window) {
  return {window.begin / kChunk, (window.end + kChunk - 1) / kChunk};
}

std::vector<Band> cut_into_bands(const Attention& a, size_t tokens_each) {
  std::vector<Band> bands;
  for (size_t stream = 0; stream < a.streams; ++stream) {
    for (size_t kv_head = 0; kv_head < a.kv_heads; ++kv_head) {
      // Later tokens see more keys. They go first, which leaves short tasks for the end.
      for (size_t end = a.tokens; end > 0; end -= std::min(end, tokens_each)) {
        const size_t first = end - std::min(end, tokens_each);
        Window window;
        for (size_t t = first; t < end; ++t) window = window | a.windows[stream * a.tokens + t];
        bands.push_back({stream, kv_head, first, (end - first) * (a.heads / a.kv_heads), window});
      }
    }
  }
  return bands;
}

/// For many tokens: a task is a band with all its chunks.
void attend_by_band(ThreadPool& pool, const Attention& a) {
  const size_t fair = a.streams * a.kv_heads * a.tokens / (4 * pool.size());
  const size_t tokens_each = std::max<size_t>(1, std::min(fair, kBandRows * a.kv_heads / a.heads));
  const std::vector<Band> bands = cut_into_bands(a, tokens_each);
  pool.run(bands.size(), [&](size_t task) {
    const Band& band = bands[task];
    thread_local Scratch scratch;
    const size_t stride = a.value_size + 2;
    const Strided<float> partials{scratch.reserve<float>(band.rows * stride), stride};
    for (size_t row = 0; row < band.rows; ++row) Partial{partials[row]}.clear(a.value_size);

    BandWorker worker(a, band);
    const Window chunks = chunks_of(band.window);
    for (size_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      worker.compute(chunk, [&](size_t row, float top, float total, const float* sum) HWY_ATTR {
        Partial{partials[row]}.merge(top, total, sum, a.value_size);
      });
    }
    for (size_t row = 0; row < band.rows; ++row) {
      write_output(a, band, row, {partials[row]});
    }
  });
}

/// For few tokens: a task is one chunk of one band, and the chunks are merged afterwards.
void attend_by_chunk(ThreadPool& pool, const Attention& a) {
  const std::vector<Band> bands = cut_into_bands(a, a.tokens);
  Window window;
  for (const Band& band : bands) window = window | band.window;
  const Window chunks = chunks_of(window);
  const size_t count = chunks.end - chunks.begin;
  const size_t rows = bands.front().rows;

  // [band][row][the merged partial, then one for each chunk]
  thread_local Scratch scratch;
  const size_t stride = a.value_size + 2;
  const Strided<float> partials{scratch.reserve<float>(bands.size() * rows * (1 + count) * stride),
                                stride};
  const auto partial = [&](size_t band, size_t row, size_t slot) {
    return Partial{partials[(band * rows + row) * (1 + count) + slot]};
  };

  // The heads of a position lie side by side, so they are taken in turn.
  pool.run(count * bands.size(), [&](size_t task) {
    const size_t band = task % bands.size();
    const size_t chunk = task / bands.size();
    for (size_t row = 0; row < rows; ++row) partial(band, row, 1 + chunk).total() = 0;
    BandWorker(a, bands[band])
        .compute(chunks.begin + chunk, [&](size_t row, float top, float total, const float* sum) {
          const Partial out = partial(band, row, 1 + chunk);
          out.top() = top;
          out.total() = total;
          std::copy_n(sum, a.value_size, out.sum());
        });
  });
  pool.for_each(bands.size() * rows, 2 * count * stride, [&](size_t i) HWY_ATTR {
    const size_t band = i / rows;
    const size_t row = i % rows;
    const Partial merged = partial(band, row, 0);
    merged.clear(a.value_size);
    for (size_t slot = 1; slot <= count; ++slot) {
      const Partial part = partial(band, row, slot);
      if (part.total() != 0) merged.merge(part.top(), part.total(), part.sum(), a.value_size);
    }
    write_output(a, bands[band], row, merged);
  });
}

}  // namespace

void attend(ThreadPool& pool, const Attention& attention) {
  constexpr size_t kFewTokens = 12;
  (attention.tokens <= kFewTokens ? attend_by_chunk : attend_by_band)(pool, attention);
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(attend);

void attend(ThreadPool& pool, const Attention& attention) {
  HWY_DYNAMIC_DISPATCH(attend)(pool, attention);
}

}  // namespace kvgraft::kernels
#endif
