#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace kvgraft {

using ByteView = std::span<const std::byte>;
using Digest = std::array<std::byte, 32>;
using Checksum = std::array<std::byte, 16>;

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Incremental SHA-256: for names, and for whatever a stranger could try to forge.
class Sha256 {
 public:
  Sha256();

  Sha256& update(ByteView bytes);
  /// Adds `text` behind its length, so that neighbouring fields cannot run together.
  Sha256& field(std::string_view text);
  Digest finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

Digest sha256(ByteView bytes);

/// XXH3-128, at about the speed of memory: for damage, not for forgery.
Checksum checksum(ByteView bytes);

std::string to_hex(ByteView bytes);

/// The reverse of `to_hex`. False unless `hex` is lower case and exactly fills `bytes`.
bool from_hex(std::string_view hex, std::span<std::byte> bytes);

}  // namespace kvgraft
