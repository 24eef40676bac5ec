#include "store/remote/objects.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "store/block_file.h"

namespace kvgraft::store {
namespace {

constexpr std::array<std::string_view, 3> kExtentNames = {"thin", "rows", "snapshot"};

}  // namespace

std::string tenant_folder(const Digest& tenant) { return fmt::format("v1/{}/", to_hex(tenant)); }

std::string state_folder(const Digest& tenant) { return tenant_folder(tenant) + "state/"; }

std::string claims_folder(const Digest& tenant) { return tenant_folder(tenant) + "claims/"; }

std::vector<std::string_view> fields_of(std::string_view name) {
  std::vector<std::string_view> fields;
  for (const auto field : std::views::split(name, '.')) {
    fields.emplace_back(field.begin(), field.end());
  }
  return fields;
}

std::string trail_of(std::span<const Token> tokens) {
  std::string trail;
  for (; tokens.size() >= kTrailStep; tokens = tokens.subspan(kTrailStep)) {
    const Checksum sum = checksum(std::as_bytes(tokens.first(kTrailStep)));
    trail += to_hex(std::span(sum).first(1));
  }
  return trail;
}

BlockName BlockName::of(const BlockRecord& record) {
  return {.model = record.model,
          .parent = record.parent,
          .trail = trail_of(record.tokens),
          .start = record.start,
          .end = record.end(),
          .id = record.id,
          .bytes = record.bytes,
          .extent = record.extent};
}

std::optional<BlockName> BlockName::parse(std::string_view name) {
  const size_t slash = name.find('/');
  const std::vector<std::string_view> fields = fields_of(name.substr(slash + 1));
  if (fields.size() != 7 || !fields[1].starts_with('t')) return std::nullopt;
  const auto* suffix = std::ranges::find(kExtentNames, fields[6]);
  BlockName parsed{.trail = std::string(fields[1].substr(1)),
                   .start = parse_count(fields[2]).value_or(SIZE_MAX),
                   .end = parse_count(fields[3]).value_or(0),
                   .bytes = parse_count(fields[5]).value_or(0),
                   .extent = static_cast<Extent>(suffix - kExtentNames.begin() - 1)};
  const bool valid = from_hex(name.substr(0, slash), parsed.model) && parsed.bytes > 0 &&
                     parsed.bytes <= kMaxEncodedSize && from_hex(fields[0], parsed.parent) &&
                     from_hex(fields[4], parsed.id) && parsed.start < parsed.end &&
                     parsed.end <= block_limit(parsed.start) &&
                     parsed.trail.find_first_not_of("0123456789abcdef") == std::string::npos &&
                     suffix != kExtentNames.end();
  return valid ? std::optional(parsed) : std::nullopt;
}

std::string BlockName::key(const Digest& tenant) const {
  return fmt::format("{}{}/{}.t{}.{}.{}.{}.{}.{}", state_folder(tenant), to_hex(model),
                     to_hex(parent), trail, start, end, to_hex(id), bytes,
                     kExtentNames.at(static_cast<int>(extent) + 1));
}

std::string key_of(const Claim& claim, const Digest& tenant) {
  return fmt::format("{}{}.{}", claims_folder(tenant), to_hex(claim.block),
                     to_hex(bytes_of(claim.owner)));
}

std::optional<Claim> parse_claim(std::string_view name) {
  const std::vector<std::string_view> fields = fields_of(name);
  if (fields.size() != 2) return std::nullopt;
  Claim claim{.owner = std::string(fields[1].size() / 2, '\0')};
  const bool valid = from_hex(fields[0], claim.block) &&
                     from_hex(fields[1], std::as_writable_bytes(std::span(claim.owner)));
  return valid ? std::optional(claim) : std::nullopt;
}

std::optional<Block> download(Bucket& bucket, const Digest& tenant, const BlockName& name) {
  const std::optional<std::string> bytes = bucket.get(name.key(tenant), kMaxEncodedSize);
  if (!bytes) return std::nullopt;
  try {
    Block block = decode_block(bytes_of(*bytes));
    const BlockHeader& header = block.header();
    if (BlockName::of(BlockRecord::of(header)) != name || header.scope.tenant != tenant) {
      fail(ErrorKind::Corrupt, "it is not what its key says");
    }
    return block;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Corrupt) {
      log::warn("a block in the bucket was not used: {}", error.what());
      return std::nullopt;
    }
    log::warn("a block in the bucket is damaged ({}); removing it", error.what());
  }
  bucket.remove(name.key(tenant));
  return std::nullopt;
}

void upload(Bucket& bucket, const Block& block) {
  const BlockHeader& header = block.header();
  bucket.put(BlockName::of(BlockRecord::of(header)).key(header.scope.tenant), encode_block(block));
}

}  // namespace kvgraft::store
