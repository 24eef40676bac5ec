#pragma once

#include <cstdint>

namespace kvgraft::engine {

/// While one of these lives, the host buffers that llama.cpp makes on this thread are counted, and
/// take memory only as they are written. Left alone, it fills a whole cache with zeros at once.
///
/// With a release of llama.cpp whose buffers we do not know, this does nothing and counts nothing.
class LazyBuffers {
 public:
  LazyBuffers();
  LazyBuffers(const LazyBuffers&) = delete;
  LazyBuffers& operator=(const LazyBuffers&) = delete;
  ~LazyBuffers();

  /// Bytes in all the buffers that are still there.
  uint64_t total = 0;
  /// Bytes in those that llama.cpp wanted cleared: the slots' state, and their rows of logits.
  uint64_t cleared = 0;
};

/// While one of these lives, a model that llama.cpp loads on this thread is mapped and not read.
/// Left alone, it reads the whole file, of which our kernels need only the packed copy.
class LazyMapping {
 public:
  LazyMapping();
  LazyMapping(const LazyMapping&) = delete;
  LazyMapping& operator=(const LazyMapping&) = delete;
  ~LazyMapping();
};

}  // namespace kvgraft::engine
