#include "store/block.h"

#include <algorithm>

#include "base/error.h"

namespace kvgraft::store {
namespace {

constexpr size_t kMaxStart = size_t{1} << 30;

}  // namespace

Scope Scope::of(std::string_view model, std::string_view tenant, std::string_view salt) {
  return {sha256(bytes_of(model)), tenant_digest(tenant), sha256(bytes_of(salt))};
}

BlockId Scope::root() const {
  return Sha256().update(bytes_of("R")).update(model).update(tenant).update(salt).finish();
}

BlockId block_id(const BlockId& parent, std::span<const Token> tokens) {
  return Sha256().update(bytes_of("B")).update(parent).update(std::as_bytes(tokens)).finish();
}

Extent BlockHeader::extent() const {
  if (std::ranges::count(row_sizes, 0U) > 0) return Extent::Thin;
  return snapshot_size > 0 ? Extent::Snapshot : Extent::Rows;
}

std::vector<size_t> part_offsets(const BlockHeader& header) {
  std::vector<size_t> offsets{0};
  for (const size_t row_size : header.row_sizes) {
    offsets.push_back(offsets.back() + row_size * header.tokens.size());
  }
  offsets.push_back(offsets.back() + header.snapshot_size);
  return offsets;
}

std::string_view flaw_of(const BlockHeader& header) {
  if (header.tokens.empty()) return "it has no tokens";
  if (header.start > kMaxStart || header.end() > block_limit(header.start)) {
    return "its position is impossible";
  }
  if (std::ranges::min(header.tokens) < 0) return "it has a negative token";
  if ((header.start == 0) != (header.parent == header.scope.root())) {
    return "its parent does not fit its position";
  }
  if (header.row_sizes.size() > kMaxPlanes || header.snapshot_size > kMaxPayload ||
      part_offsets(header).back() > kMaxPayload) {
    return "it is too large";
  }
  return {};
}

Block::Block(BlockHeader header) : header_(std::move(header)), offsets_(part_offsets(header_)) {
  if (const std::string_view flaw = flaw_of(header_); !flaw.empty()) {
    fail(ErrorKind::InvalidInput, "cannot make a block of state: {}", flaw);
  }
  payload_ = Buffer(offsets_.back());
}

}  // namespace kvgraft::store
