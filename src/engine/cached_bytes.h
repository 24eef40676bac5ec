#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "base/buffer.h"
#include "base/hash.h"
#include "kernels/for_each.h"

namespace kvgraft::engine {

/// Bytes that are slow to derive from a model, kept as a file that all processes map and so share.
///
/// The files lie in `weights/` of the cache folder, under a cap of KVGRAFT_WEIGHT_CACHE, and the
/// least recently used go first. No byte may be used before `verify` has passed it. Where no file
/// can be kept, the bytes are made in private memory.
class CachedBytes {
 public:
  using Write = std::function<void(ByteView)>;
  /// Writes all the bytes, in pieces. It may be called more than once.
  using Make = std::function<void(const Write&)>;

  /// The file under `key`, if there is one. A key must hash all that decides the bytes.
  static std::optional<CachedBytes> find(const Digest& key);

  /// Whether it is worth deriving something that is of use only if it is kept.
  static bool can_keep(size_t size);

  /// Finds the `size` bytes, or makes them. Without a key they are never kept.
  CachedBytes(const std::optional<Digest>& key, size_t size, const Make& make);
  CachedBytes(CachedBytes&&) noexcept;
  ~CachedBytes();

  /// They begin on a cache line.
  ByteView bytes() const { return bytes_; }
  /// Of their file, which goes on behind them; -1 if they have none.
  int descriptor() const;

  /// Whether a part of `bytes()` is as it was written. Each piece is read the first time only. A
  /// damaged file is removed, with a warning.
  bool verify(ByteView part, const kernels::ForEach& for_each = kernels::on_this_thread);

  /// False once something has written to the file or cut it short, which changes `bytes` too.
  bool is_intact() const;

 private:
  class Mapping;
  explicit CachedBytes(std::unique_ptr<Mapping> mapping);

  std::unique_ptr<Mapping> mapping_;
  Buffer buffer_;
  ByteView bytes_;
};

/// What `work` gives, which is kept under `key`. Only the first process calls it.
template <class Result, class Work>
  requires std::has_unique_object_representations_v<Result>
Result remembered(const Digest& key, const Work& work) {
  Result result{};
  const auto bytes = std::as_writable_bytes(std::span(&result, 1));
  if (auto kept = CachedBytes::find(key);
      kept && kept->bytes().size() == bytes.size() && kept->verify(kept->bytes())) {
    std::ranges::copy(kept->bytes(), bytes.begin());
    if (kept->is_intact()) return result;
  }
  result = work();
  const CachedBytes made(key, bytes.size(), [&](const CachedBytes::Write& write) { write(bytes); });
  return result;
}

}  // namespace kvgraft::engine
