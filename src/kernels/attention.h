#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/thread_pool.h"

namespace kvgraft::kernels {

/// The bits of an IEEE float16.
using Half = uint16_t;

/// Vectors indexed by stream, position and head. Strides count values.
template <class T>
struct Heads {
  T* data = nullptr;
  size_t stream_stride = 0;
  size_t position_stride = 0;
  size_t head_stride = 0;

  T* at(size_t stream, size_t position, size_t head) const {
    return data + stream * stream_stride + position * position_stride + head * head_stride;
  }
};

/// The positions [begin, end) that a token attends to.
struct Window {
  size_t size() const { return end - begin; }
  bool empty() const { return begin == end; }

  size_t begin = 0;
  size_t end = 0;
};

struct Attention {
  size_t streams = 1;
  size_t tokens = 0;  ///< In each stream.
  size_t heads = 0;
  size_t kv_heads = 0;  ///< Divides `heads`.
  size_t key_size = 0;
  size_t value_size = 0;
  float scale = 1;
  float soft_cap = 0;  ///< Bounds scores by tanh, unless 0.

  Heads<const float> queries;  ///< By token.
  Heads<const Half> keys;
  Heads<const Half> values;
  Heads<float> output;              ///< By token.
  std::span<const Window> windows;  ///< [streams][tokens]

  /// Unless 0, position p lies in row p % ring of `keys` and `values`. A multiple of 128.
  size_t ring = 0;
  /// Whether a head is a run of `CacheBlock`s, each value of which is rounded to a float16.
  bool quantised_keys = false;
  bool quantised_values = false;
  /// For each head, if any: a score that takes its share of the softmax, and has no value.
  std::span<const float> sinks;
};

/// Softmax attention. Keys are taken in chunks of 128 on a grid from position 0, each chunk is
/// summed by itself in position order, and chunks are merged in order. So a token's output does
/// not depend on which tokens are computed with it, nor on who computes which chunk.
void attend(ThreadPool& pool, const Attention& attention);

}  // namespace kvgraft::kernels
