#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "store/block.h"

/// The stored form of a block, which docs/formats.md gives byte by byte. Whatever reads it
/// verifies it, and throws Corrupt on any difference.
namespace kvgraft::store {

inline constexpr uint64_t kMaxEncodedSize = kMaxPayload + (uint64_t{1} << 20);

/// All that comes before the payload. The "parts" of a payload are its planes, then its snapshot.
struct BlockPreface {
  BlockHeader header;
  std::vector<Checksum> checksums;  ///< One for each part.
  size_t size = 0;
};

/// The bytes that go before `block.payload()`.
std::string encode_preface(const Block& block);

std::string encode_block(const Block& block);
/// Checks that it is the block `id`, if that is given. Throws Unavailable for a newer format.
Block decode_block(ByteView bytes, const std::optional<BlockId>& id = std::nullopt);

uint64_t encoded_size(const BlockHeader& header);

/// A block on disk, whose parts are read as needed.
class BlockFile {
 public:
  /// Reads the preface, and checks that it is that of the block `id`. The catalog's format stands
  /// for that of its blocks, so here any other is damage.
  BlockFile(const std::filesystem::path& path, const BlockId& id);

  const BlockHeader& header() const { return preface_.header; }

  /// `into` has the part's size.
  void read_part(size_t index, std::span<std::byte> into) const;
  Block read() const { return read(header()); }
  /// Only the parts that `kept` has, which is `header()` with some sizes set to 0.
  Block read(const BlockHeader& kept) const;

 private:
  File file_;
  BlockPreface preface_;
  std::vector<size_t> offsets_;
};

}  // namespace kvgraft::store
