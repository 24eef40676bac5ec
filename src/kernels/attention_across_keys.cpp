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

/// The keys of a strip. Their values are added half a strip at a time, since rows that lie a power
/// of two apart share few sets of the first-level cache.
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
    asm("" : "+r"(key));  // Or the compiler keeps an address for each row, and runs out of registers.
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
                                  Lookahead& shared) {
  Lookahead ahead = shared;
  for (size_t first = 0; first < kKeys; first += kSlab) {
    for (size_t d = 0; d < size; d += kRun) {
#pragma GCC unroll 1
      for (size_t i = 0; i < kRun * kSlab; i += 2 * kKeys) ahead.step();
      transpose_slab(keys.from(first, d), to + d * kKeys + first);
    }
  }
  shared = ahead;
}

/// A whole strip of `keys`, which are those in `used`, with zeros for the others.
Strided<const Float16> whole_strip(Strided<const Float16> keys, size_t size, Window used) {
  if (used.size() == kKeys) return keys;
  thread_local Scratch scratch;
  const Strided<Float16> strip{scratch.reserve<Float16>(kKeys * size), size};
  std::fill_n(strip.data, kKeys * size, Float16());
  for (size_t i = 0; i < used.size(); ++i) std::copy_n(keys[i], size, strip[used.begin % kKeys + i]);
  return strip;
}

/// Turns a row of scores into weights, zero outside `window`. Returns the highest score.
HWY_INLINE float weigh(float* row, Window window, float cap) {
  std::fill(row, row + window.begin, 0.0F);
  std::fill(row + window.end, row + kChunk, 0.0F);
  float* scores = row + window.begin;
  cap_scores(scores, window.size(), cap);
  const float top = std::max(kNoScore, max_of(scores, window.size()));
  exponentiate(scores, window.size(), top);
  return top;
}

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
  size_t floats() const { return rows() * (a_.key_size + chunks_.size() * width_ + 2 * slots()); }

  /// Takes `floats()` of memory, and scales the queries.
  void start(float* memory) {
    sums_ = memory;
    tops_ = {sums_ + rows() * chunks_.size() * width_, slots()};
    totals_ = {tops_[rows()], slots()};
    queries_ = {totals_[rows()], a_.key_size};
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
    score(chunks_.begin + slot, heads, scores);
    for (size_t i = 0; i < heads.size() * rows_each_; ++i) {
      const size_t row = first_head * rows_each_ + i;
      const Window seen = within_chunk(rows_of(0).window(i % rows_each_), chunks_.begin + slot);
      tops_[row][slot] = weigh(scores[i], seen, a_.soft_cap);
      totals_[row][slot] = sum_of(scores[i], kChunk);
    }
    add_values(chunks_.begin + slot, heads, scores);
  }

  size_t weight_of_merge() const { return 4 * chunks_.size() * width_; }

  void merge(size_t row) const {
    const size_t count = chunks_.size();
    thread_local Scratch scratch;
    const Strided<float> shares{scratch.reserve<float>(2 * slots()), slots()};
    float top = kNoScore;
    for (size_t slot = 0; slot < count; ++slot) {
      shares[0][slot] = top;
      top = std::max(top, tops_[row][slot]);
    }
    for (size_t slot = 0; slot < count; slot += kLanes) {
      const Merge factors(hn::LoadN(df, shares[0] + slot, count - slot),
                          hn::LoadN(df, tops_[row] + slot, count - slot));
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
        total = merged(total, splat(totals_[row][slot]));
#pragma GCC unroll 4
        for (size_t v = 0; v < kStrip / kLanes; ++v) {
          sums[v] = merged(sums[v], load(sums_of(slot)[row] + column + v * kLanes));
        }
      }
      std::memcpy(rows.output(row % rows_each_) + column, sums,
                  std::min(kStrip, a_.value_size - column) * sizeof(float));
    }
    finish_row(rows, row % rows_each_, top, hn::GetLane(total));
  }

 private:
  QueryRows rows_of(size_t kv_head) const { return {a_, stream_, kv_head}; }
  size_t slots() const { return round_up(chunks_.size(), kLanes); }
  Strided<float> sums_of(size_t slot) const { return {sums_ + slot * rows() * width_, width_}; }

  /// Calls `use(positions, ahead)` for each strip of a chunk that is in use. `ahead` fetches the
  /// next one, and after the last, the first strip of `next_chunk` in `next_plane`.
  template <class Use>
  HWY_INLINE void for_each_strip(const Plane& plane, size_t chunk, const Plane& next_plane,
                                 size_t next_chunk, Window heads, const Use& use) const {
    const auto strip_from = [&](size_t position) {
      const size_t first = std::max(position, window_.begin);
      return window_ & Window{first, (first / kKeys + 1) * kKeys};
    };
    const size_t end = std::min(window_.end, (chunk + 1) * kChunk);
    for (Window strip = strip_from(chunk * kChunk); strip.begin < end;) {
      const bool is_last = strip.end == end;
      const Window next = strip_from(is_last ? next_chunk * kChunk : strip.end);
      use(strip, (is_last ? next_plane : plane).fetch(rows_of(heads.begin), heads.size(), next));
      strip = strip_from(strip.end);
    }
  }

  void score(size_t chunk, Window heads, Strided<float> scores) const {
    const Plane keys = Plane::keys_of(a_);
    const size_t size = round_up(a_.key_size, kRun);
    thread_local Scratch scratch;
    auto* transposed = scratch.reserve<Float16>(size * kKeys);
    const auto score_strip = [&](Window strip, Lookahead ahead) HWY_ATTR {
      const size_t steps = 1 + 2 * gemm_steps<kKeys>(rows_each_);
      ahead.set_pace((2 * kKeys * sizeof(Half) + steps - 1) / steps);
      for (size_t head = heads.begin; head < heads.end; ++head) {
        const auto used = keys.read(rows_of(head), strip.begin, strip.size(), kRun);
        transpose_strip(whole_strip(used, size, strip), size, transposed, ahead);
        gemm<Float16, kKeys>(
            queries_.from(head * rows_each_, 0), {transposed, kKeys},
            scores.from((head - heads.begin) * rows_each_, strip.begin % kChunk / kKeys * kKeys),
            {rows_each_, a_.key_size, kKeys}, Sums::Start, ahead);
      }
    };
    for_each_strip(keys, chunk, Plane::values_of(a_), chunk, heads, score_strip);
  }

  void add_values(size_t chunk, Window heads, Strided<const float> weights) const {
    const Plane values = Plane::values_of(a_);
    Sums start = Sums::Start;
    const auto add_strip = [&](Window strip, Lookahead ahead) HWY_ATTR {
      const size_t steps = gemm_steps<kStrip>(rows_each_);
      ahead.set_pace((kStrip * sizeof(Half) + steps - 1) / steps);
      for (size_t first = strip.begin; first < strip.end; first += kKeys / 2) {
        const size_t count = std::min(kKeys / 2, strip.end - first);
        for (size_t head = heads.begin; head < heads.end; ++head) {
          gemm<Float16, kStrip>(weights.from((head - heads.begin) * rows_each_, first % kChunk),
                                values.read(rows_of(head), first, count, kStrip),
                                sums_of(chunk - chunks_.begin).from(head * rows_each_, 0),
                                {rows_each_, count, width_}, start, ahead);
        }
        start = Sums::Continue;
      }
    };
    for_each_strip(values, chunk, Plane::keys_of(a_), chunk + 1, heads, add_strip);
  }

  const Attention& a_;
  size_t stream_;
  size_t first_task_;
  size_t heads_each_;  ///< Key heads in a task.
  size_t rows_each_;   ///< Of a key head.
  size_t width_;       ///< Of a row of sums.
  Window window_;      ///< Covers those of all tokens.
  Window chunks_;
  Strided<float> queries_{};  ///< [row][key_size], scaled
  // What each chunk gives, by its slot: its number among `chunks_`.
  float* sums_ = nullptr;    ///< [slot][row][width]
  Strided<float> tops_{};    ///< [row][slot]
  Strided<float> totals_{};  ///< [row][slot]
};

/// As many key heads as let two strips stay in the second-level cache, and leave each thread work.
size_t heads_in_task(const Attention& a, size_t threads) {
  constexpr size_t kMostBytes = size_t{128} << 10;
  size_t chunks = 0;
  for (size_t stream = 0; stream < a.streams; ++stream) {
    chunks += chunks_of(a.windows[stream * a.tokens]).size();
  }
  const size_t fitting = kMostBytes / (kKeys * std::max(a.key_size, a.value_size) * sizeof(Half));
  const size_t most = std::max<size_t>(1, std::min(fitting, chunks * a.kv_heads / (3 * threads)));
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
    floats += round_up(stream.floats(), kLanes);
    weight = std::max(weight, stream.weight_of_merge());
  }
  thread_local Scratch scratch;
  auto* memory = scratch.reserve<float>(floats);
  for (Stream& stream : streams) {
    stream.start(memory);
    memory += round_up(stream.floats(), kLanes);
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
