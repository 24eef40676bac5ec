#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/hash.h"
#include "kvgraft/completion.h"

namespace kvgraft::store {

/// No block crosses a multiple of this position.
inline constexpr size_t kBlockTokens = 256;
inline constexpr size_t kMaxPlanes = 4096;
inline constexpr size_t kMaxPayload = size_t{2} << 30;

/// The position at or before which a block that starts at `start` must end.
constexpr size_t block_limit(size_t start) { return (start / kBlockTokens + 1) * kBlockTokens; }

using BlockId = Digest;
using Moment = std::chrono::system_clock::time_point;

/// Whose state a block is. Different scopes share nothing.
struct Scope {
  Digest model{};
  Digest tenant{};
  Digest salt{};

  /// `model` is the identity of all that decides the bytes of the state.
  static Scope of(std::string_view model, std::string_view tenant, std::string_view salt = {});

  /// The parent of the blocks that start at position 0.
  BlockId root() const;

  bool operator==(const Scope&) const = default;
};

/// A tenant as `Scope::tenant` has it.
inline Digest tenant_digest(std::string_view tenant) { return sha256(bytes_of(tenant)); }

/// A block's id stands for its scope, all tokens up to its end, and where they were cut.
BlockId block_id(const BlockId& parent, std::span<const Token> tokens);

/// How much of its state a block holds. Each holds all that those before it do. The catalog stores
/// these numbers.
enum class Extent : int8_t {
  Thin = -1,     ///< Only the rows that every later token needs: none of a sliding layer.
  Rows = 0,      ///< The rows of all planes.
  Snapshot = 1,  ///< Those, and the recurrent state after its last token.
};

struct BlockHeader {
  Scope scope;
  BlockId parent{};
  size_t start = 0;  ///< The position of the first token.
  std::vector<Token> tokens;
  std::vector<uint32_t> row_sizes;  ///< Bytes a token, in each plane; 0 for one that is left out.
  size_t snapshot_size = 0;         ///< Bytes of recurrent state after the last token, or 0.

  BlockId id() const { return block_id(parent, tokens); }
  size_t end() const { return start + tokens.size(); }
  Extent extent() const;

  bool operator==(const BlockHeader&) const = default;
};

/// The state of up to kBlockTokens tokens, in memory.
class Block {
 public:
  /// Makes room for the rows and the snapshot, which the caller then fills. A header beyond the
  /// limits of the format is InvalidInput.
  explicit Block(BlockHeader header);

  const BlockHeader& header() const { return header_; }

  /// The planes, and the snapshot as one more.
  size_t parts() const { return offsets_.size() - 1; }

  /// One row for each token. The index after the last plane gives the snapshot.
  std::span<std::byte> plane(size_t index) { return payload().subspan(at(index), size(index)); }
  ByteView plane(size_t index) const { return payload().subspan(at(index), size(index)); }

  std::span<std::byte> snapshot() { return payload().last(header_.snapshot_size); }
  ByteView snapshot() const { return payload().last(header_.snapshot_size); }

  /// All planes, then the snapshot.
  std::span<std::byte> payload() { return payload_.bytes(); }
  ByteView payload() const { return payload_.bytes(); }

  /// What the tokens of a prompt's block spell. It is for the catalog, and is in no block's file.
  std::optional<std::string> text;
  /// When the request began that it belongs to, if any. See `Catalog::erased_since`.
  std::optional<Moment> begun;

 private:
  size_t at(size_t index) const { return offsets_[index]; }
  size_t size(size_t index) const { return offsets_[index + 1] - offsets_[index]; }

  BlockHeader header_;
  std::vector<size_t> offsets_;  ///< Of each plane, then of the snapshot, then of the end.
  Buffer payload_;
};

/// Where each plane starts in the payload, then the snapshot, then where the payload ends.
std::vector<size_t> part_offsets(const BlockHeader& header);

/// What makes `header` impossible, or nothing.
std::string_view flaw_of(const BlockHeader& header);

}  // namespace kvgraft::store
