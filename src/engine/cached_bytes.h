#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "base/buffer.h"
#include "base/hash.h"

namespace kvgraft::engine {

/// Bytes that are slow to derive from a model, kept as a file that all processes map and so share.
///
/// The files lie in `weights/` of the cache folder, under a cap of KVGRAFT_WEIGHT_CACHE, and the
/// least recently used go first. Every byte is checked when a file is opened, and a damaged one is
/// made again. Where no file can be kept, the bytes are made in private memory.
class CachedBytes {
 public:
  using Write = std::function<void(ByteView)>;
  /// Writes all the bytes, in pieces. It may be called more than once.
  using Make = std::function<void(const Write&)>;

  /// `key` must hash all that decides the `size` bytes. Without one they are never kept.
  CachedBytes(const std::optional<Digest>& key, size_t size, size_t threads, const Make& make);
  CachedBytes(CachedBytes&&) noexcept;
  ~CachedBytes();

  /// They begin on a cache line.
  ByteView bytes() const { return bytes_; }

  /// False once something has written to the file or cut it short, which changes `bytes` too.
  bool is_intact() const;

 private:
  class Mapping;

  std::unique_ptr<Mapping> mapping_;
  Buffer buffer_;
  ByteView bytes_;
};

}  // namespace kvgraft::engine
