// A task is one chunk of several key heads, whose vectors lie side by side. It goes through the
// chunk a strip of keys at a time, and meanwhile fetches the next strip, so that memory is read in
// one stream. The chunks are merged afterwards.

#include <cstring>
#include <vector>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_across_keys.cpp"
#include <hwy/foreach_target.h>

#include "kernels/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kvgraft::kernels::HWY_NAMESPACE {
namespace {

/// The positions of a strip. More would crowd the few sets of the first-level cache that rows share
/// if they lie a power of two apart.
constexpr size_t kKeys = 32;
/// Keys are transposed this many at a time, in runs of one vector of their values.
constexpr size_t kSlab = HWY_TARGET == HWY_SCALAR ? 1 : std::max<size_t>(8, kLanes);
constexpr size_t kRun = HWY_LANES(Half);

/// to[d][key] = from[key][d], for kSlab keys and kRun values of each.
HWY_INLINE void transpose_slab(Strided<const Float16> from, Float16* to) {
#if HWY_TARGET == HWY_SCALAR
  *to = *from[0];
#else
  const hn::ScalableTag<Half> d;
  using Halves = hn::Vec<decltype(d)>;
  Halves rows[kSlab];
  const auto* key = reinterpret_cast<const Half*>(from.data);
#pragma GCC unroll 16
  for (Halves& row : rows) {
    row = hn::LoadU(d, key);
    key += from.stride;
    asm(""
        : "+r"(key));  // Or the compiler keeps an address for each row, and runs out of registers.
  }
  // Three perfect shuffles of eight vectors swap row and column within each 128-bit block.
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Halves next[kSlab];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSlab / 2; ++i) {
      const size_t source = i / 4 * 8 + i % 4;
      next[2 * i] = hn::InterleaveLower(d, rows[source], rows[source + 4]);
      next[2 * i + 1] = hn::InterleaveUpper(d, rows[source], rows[source + 4]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kSlab; ++i) rows[i] = next[i];
  }
  const auto put = [&](Halves v, size_t value) HWY_ATTR {
    auto* row = reinterpret_cast<Half*>(to) + value * kKeys;
#if HWY_MAX_BYTES > 16
    const hn::Half<decltype(d)> half;
    hn::StoreU(hn::LowerHalf(v), half, row);
    hn::StoreU(hn::UpperHalf(half, v), half, row + kRun / 2 * kKeys);
#else
    hn::StoreU(v, d, row);
#endif
  };
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; ++i) {
#if HWY_MAX_BYTES > 32
    put(hn::InterleaveEvenBlocks(d, rows[i], rows[i + 8]), i);
    put(hn::InterleaveOddBlocks(d, rows[i], rows[i + 8]), i + 8);
#else
    put(rows[i], i);
#endif
  }
#endif
}

/// Writes a strip of keys as to[size][kKeys]. It takes a step for every two values of a key.
HWY_NOINLINE void transpose_strip(Strided<const Float16> keys, size_t size, Float16* to,
                                  Lookahead& ahead) {
  ahead.set_pace(Lookahead::kLine);
  Lookahead::Walk walk(ahead);
  for (size_t first = 0; first < kKeys; first += kSlab) {
    for (size_t d = 0; d < size; d += kRun) {
      walk.step<kRun * kSlab / (2 * kKeys)>();
      transpose_slab(keys.from(first, d), to + d * kKeys + first);
    }
  }
}

/// A whole strip of `keys`, which are those in `used`, with zeros for the others.
Strided<const Float16> whole_strip(Strided<const Float16> keys, size_t size, Window used) {
  if (used.size() == kKeys) return keys;
  thread_local Scratch scratch;
  const Strided<Float16> strip{scratch.reserve<Float16>(kKeys * size), size};
  std::fill_n(strip.data, kKeys * size, Float16());
  for (size_t i = 0; i < used.size(); ++i)
    std::copy_n(keys[i], size, strip[used.begin % kKeys + i]);
  return strip;
}

/// Turns a row of scores into weights, zero outside `window`. Returns the highest score.
HWY_INLINE float weigh(float* row, Window window, float cap) {
  cap_scores(row + window.begin, window.size(), cap);
  std::fill(row, row + window.begin, -INFINITY);
  std::fill(row + window.end, row + kChunk, -INFINITY);
  const float top = std::max(kNoScore, max_of(row, kChunk));
  constexpr size_t kTogether = 8;
  for (float* scores = row; scores < row + kChunk; scores += kTogether * kLanes) {
    VF weights[kTogether];
#pragma GCC unroll 8
    for (size_t v = 0; v < kTogether; ++v) weights[v] = load(scores + v * kLanes) - splat(top);
    exp_up_to_88(weights);
#pragma GCC unroll 8
    for (size_t v = 0; v < kTogether; ++v) store(weights[v], scores + v * kLanes);
  }
  return top;
}

/// What one chunk gives a row: these, in a cache line of their own, and then its sums.
enum Partial : size_t { kTop, kTotal, kSums = 16 };

/// All that the tasks of one stream read and write. A row is a query: [key head][QueryRows].
class Stream {
 public:
  Stream(const Attention& attention, size_t stream, size_t first_task, size_t heads_each)
      : a_(attention),
        stream_(stream),
        first_task_(first_task),
        heads_each_(heads_each),
        rows_each_(rows_of(0).count()),
        width_(round_up(a_.value_size, kStrip)) {
    for (const Window window : a_.windows.subspan(stream * a_.tokens, a_.tokens)) {
      window_ = window_ | window;
    }
    chunks_ = chunks_of(window_);
  }

  size_t end_task() const {
    return first_task_ + (a_.kv_heads + heads_each_ - 1) / heads_each_ * chunks_.size();
  }
  size_t rows() const { return a_.kv_heads * rows_each_; }
  size_t floats() const { return rows() * (a_.key_size + chunks_.size() * (kSums + width_)); }

  /// Takes `floats()` of memory, and scales the queries.
  void start(float* memory) {
    partials_ = {memory, chunks_.size() * (kSums + width_)};
    queries_ = {partials_[rows()], a_.key_size};
    const VF scale = splat(rows_of(0).scale());
    for (size_t row = 0; row < rows(); ++row) {
      transform(
          queries_[row], a_.key_size, [&](VF q) HWY_ATTR { return q * scale; },
          rows_of(row / rows_each_).query(row % rows_each_));
    }
  }

  /// Consecutive tasks are consecutive chunks, so a task fetches the start of the next.
  void compute(size_t task) const {
    const size_t slot = (task - first_task_) % chunks_.size();
    const size_t first_head = (task - first_task_) / chunks_.size() * heads_each_;
    const Window heads{first_head, std::min(first_head + heads_each_, a_.kv_heads)};
    thread_local Scratch scratch;
    constexpr size_t kStride = kChunk + 16;  // A power of two would crowd a few cache sets.
    const Strided<float> scores{scratch.reserve<float>(heads.size() * rows_each_ * kStride),
                                kStride};
    const Strided<float> partials = partials_of(slot).from(first_head * rows_each_, 0);
    for (size_t row = 0; row < heads.size() * rows_each_; ++row) {
      for (size_t i = 0; i < kSums + width_; i += kSums) fetch_for_writing(partials[row] + i);
      for (size_t i = 0; i < a_.key_size; i += kSums) {
        __builtin_prefetch(queries_[first_head * rows_each_ + row] + i);
      }
    }
    const Window used = used_of(chunks_.begin + slot);
    const auto fetch = [&](const Plane& plane, Window positions, const Lookahead* then) {
      return plane.fetch(rows_of(first_head), heads.size(), positions, then);
    };
    const Lookahead next_keys =
        fetch(Plane::keys_of(a_), first_strip(used_of(chunks_.begin + slot + 1)), nullptr);
    const Lookahead values = fetch(Plane::values_of(a_), used, &next_keys);
    Lookahead ahead = fetch(Plane::keys_of(a_), {first_strip(used).end, used.end}, &values);

    score(used, heads, scores, ahead);
    ahead.set_pace(Lookahead::kLine);
    for (size_t i = 0; i < rows_each_; ++i) {
      const Window seen = within_chunk(rows_of(0).window(i), chunks_.begin + slot);
      for (size_t row = i; row < heads.size() * rows_each_; row += rows_each_) {
        partials[row][kTop] = weigh(scores[row], seen, a_.soft_cap);
        Lookahead::Walk(ahead).step<12>();
      }
    }
    for (size_t row = 0; row < heads.size() * rows_each_; ++row) {
      partials[row][kTotal] = sum_of(scores[row], kChunk);
      Lookahead::Walk(ahead).step<4>();
    }
    add_values(used, heads, scores, partials.from(0, kSums), ahead);
  }

  size_t weight_of_merge() const { return 4 * chunks_.size() * width_; }

  void merge(size_t row) const {
    const size_t count = chunks_.size();
    thread_local Scratch scratch;
    const size_t padded = round_up(count, kLanes);
    const Strided<float> shares{scratch.reserve<float>(2 * padded), padded};
    const Strided<const float> partials{partials_[row], kSums + width_};
    // Other cores have written them, and the next row's lie just behind.
    constexpr size_t kAhead = 2048;
    float top = kNoScore;
    for (size_t slot = 0; slot < count; ++slot) {
      shares[0][slot] = top;
      shares[1][slot] = partials[slot][kTop];
      top = std::max(top, partials[slot][kTop]);
      for (size_t i = 0; i < partials.stride; i += kSums) {
        __builtin_prefetch(partials[slot] + kAhead + i);
      }
    }
    for (size_t slot = 0; slot < count; slot += kLanes) {
      const Merge factors(hn::LoadN(df, shares[0] + slot, count - slot),
                          hn::LoadN(df, shares[1] + slot, count - slot));
      store(factors.old_share, shares[0] + slot);
      store(factors.new_share, shares[1] + slot);
    }

    const QueryRows rows = rows_of(row / rows_each_);
    VF total = hn::Zero(df);
    for (size_t column = 0; column < a_.value_size; column += kStrip) {
      VF sums[kStrip / kLanes];
      for (VF& sum : sums) sum = total = hn::Zero(df);
      for (size_t slot = 0; slot < count; ++slot) {
        const Merge merged(shares[0][slot], shares[1][slot]);
        total = merged(total, splat(partials[slot][kTotal]));
#pragma GCC unroll 4
        for (size_t v = 0; v < kStrip / kLanes; ++v) {
          sums[v] = merged(sums[v], load(partials[slot] + kSums + column + v * kLanes));
        }
      }
      std::memcpy(rows.output(row % rows_each_) + column, sums,
                  std::min(kStrip, a_.value_size - column) * sizeof(float));
    }
    finish_row(rows, row % rows_each_, top, hn::GetLane(total));
  }

 private:
  QueryRows rows_of(size_t kv_head) const { return {a_, stream_, kv_head}; }
  Strided<float> partials_of(size_t slot) const {
    return partials_.from(0, slot * (kSums + width_));
  }

  /// The positions of a chunk that some token sees.
  Window used_of(size_t chunk) const {
    return window_ & Window{chunk * kChunk, (chunk + 1) * kChunk};
  }

  static Window first_strip(Window used) {
    return used & Window{used.begin, (used.begin / kKeys + 1) * kKeys};
  }

  void score(Window used, Window heads, Strided<float> scores, Lookahead& ahead) const {
    const Plane keys = Plane::keys_of(a_);
    const size_t size = round_up(a_.key_size, kRun);
    thread_local Scratch scratch;
    auto* transposed = scratch.reserve<Float16>(size * kKeys);
    // Half of the next strip is fetched beside the transposition, and half beside the product.
    const size_t steps = gemm_steps<kKeys>(rows_each_);
    const size_t pace = (kKeys * sizeof(Half) / 2 + steps - 1) / steps;
    for (Window strip; !(strip = first_strip(used)).empty(); used.begin = strip.end) {
      for (size_t head = heads.begin; head < heads.end; ++head) {
        const auto read = keys.read(rows_of(head), strip.begin, strip.size(), kRun);
        transpose_strip(whole_strip(read, size, strip), size, transposed, ahead);
        ahead.set_pace(pace);
        gemm<Float16, kKeys>(
            queries_.from(head * rows_each_, 0), {transposed, kKeys},
            scores.from((head - heads.begin) * rows_each_, strip.begin % kChunk / kKeys * kKeys),
            {rows_each_, a_.key_size, kKeys}, Sums::Start, ahead);
      }
    }
  }

  void add_values(Window used, Window heads, Strided<const float> weights, Strided<float> sums,
                  Lookahead& ahead) const {
    const Plane values = Plane::values_of(a_);
    const size_t steps = gemm_steps<kStrip>(rows_each_);
    ahead.set_pace((kStrip * sizeof(Half) + steps - 1) / steps);
    for (size_t first = used.begin; first < used.end; first += kKeys) {
      const size_t count = std::min(kKeys, used.end - first);
      for (size_t head = heads.begin; head < heads.end; ++head) {
        const size_t row = (head - heads.begin) * rows_each_;
        gemm<Float16, kStrip>(weights.from(row, first % kChunk),
                              values.read(rows_of(head), first, count, kStrip), sums.from(row, 0),
                              {rows_each_, count, width_},
                              first == used.begin ? Sums::Start : Sums::Continue, ahead);
      }
    }
  }

  const Attention& a_;
  size_t stream_;
  size_t first_task_;
  size_t heads_each_;  ///< Key heads in a task.
  size_t rows_each_;   ///< Of a key head.
  size_t width_;       ///< Of a row of sums.
  Window window_;      ///< Covers those of all tokens.
  Window chunks_;
  Strided<float> queries_{};   ///< [row][key_size], scaled
  Strided<float> partials_{};  ///< [row][chunk of `chunks_`][Partial]
};

/// As many key heads as let two strips stay in the second-level cache, and leave each thread work.
size_t heads_in_task(const Attention& a, size_t threads) {
  constexpr size_t kMostBytes = size_t{128} << 10;
  size_t chunks = 0;
  for (size_t stream = 0; stream < a.streams; ++stream) {
    chunks += chunks_of(a.windows[stream * a.tokens]).size();
  }
  const size_t fitting = kMostBytes / (kKeys * std::max(a.key_size, a.value_size) * sizeof(Half));
  const size_t most = std::max<size_t>(1, std::min(fitting, chunks * a.kv_heads / threads));
  const size_t parts = (a.kv_heads + most - 1) / most;
  return (a.kv_heads + parts - 1) / parts;
}

}  // namespace

void attend_across_keys(ThreadPool& pool, const Attention& a) {
  const size_t heads_each = heads_in_task(a, pool.size());
  std::vector<Stream> streams;
  streams.reserve(a.streams);
  size_t floats = 0;
  size_t weight = 0;
  for (size_t i = 0; i < a.streams; ++i) {
    const Stream& stream =
        streams.emplace_back(a, i, i > 0 ? streams.back().end_task() : 0, heads_each);
    floats += round_up(stream.floats(), kSums);
    weight = std::max(weight, stream.weight_of_merge());
  }
  thread_local Scratch scratch;
  auto* memory = scratch.reserve<float>(floats);
  for (Stream& stream : streams) {
    stream.start(memory);
    memory += round_up(stream.floats(), kSums);
  }

  pool.run(streams.back().end_task(), [&](size_t task) HWY_ATTR {
    std::ranges::upper_bound(streams, task, {}, &Stream::end_task)->compute(task);
  });
  const size_t rows = streams[0].rows();
  pool.for_each(a.streams * rows, weight,
                [&](size_t i) HWY_ATTR { streams[i / rows].merge(i % rows); });
}

}  // namespace kvgraft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kvgraft::kernels {

HWY_EXPORT(attend_across_keys);

void attend_across_keys(ThreadPool& pool, const Attention& attention) {
  HWY_DYNAMIC_DISPATCH(attend_across_keys)(pool, attention);
}

}  // namespace kvgraft::kernels
#endif
