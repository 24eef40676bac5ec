#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/catalog.h"
#include "store/remote/bucket.h"

/// How blocks lie in a bucket. Every object is immutable, and its key says enough to choose among
/// blocks without reading any. docs/formats.md has the layout.
namespace kvgraft::store {

/// The folder of all of a tenant's objects, and those of its blocks and claims. Each ends in a
/// slash.
std::string tenant_folder(const Digest& tenant);
std::string state_folder(const Digest& tenant);
std::string claims_folder(const Digest& tenant);

/// The fields of an object's name, which dots separate.
std::vector<std::string_view> fields_of(std::string_view name);

inline constexpr size_t kTrailStep = 8;

/// Two hex digits for every kTrailStep tokens: blocks that start alike have trails that do.
std::string trail_of(std::span<const Token> tokens);

/// What a key says about a block.
struct BlockName {
  Digest model{};
  BlockId parent{};
  std::string trail;
  size_t start = 0;
  size_t end = 0;
  BlockId id{};
  uint64_t bytes = 0;  ///< On disk.
  Extent extent = Extent::Rows;

  static BlockName of(const BlockRecord& record);
  /// Reads a key, less its `state_folder`. Nothing if it is not one of ours.
  static std::optional<BlockName> parse(std::string_view name);
  std::string key(const Digest& tenant) const;

  bool operator==(const BlockName&) const = default;
};

/// A claim goes up before its block. Without it the block could not be told from a prompt's, and
/// would outlive its entry.
std::string key_of(const Claim& claim, const Digest& tenant);
/// Reads a key, less its `claims_folder`.
std::optional<Claim> parse_claim(std::string_view name);

/// Nothing if the object has gone. One that is damaged, or is not what its key says, is removed
/// with a warning, so that whoever computes the block next replaces it. One of a newer format is
/// left where it is.
std::optional<Block> download(Bucket& bucket, const Digest& tenant, const BlockName& name);

void upload(Bucket& bucket, const Block& block);

}  // namespace kvgraft::store
