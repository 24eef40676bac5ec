#include "base/hash.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <xxhash.h>

#include <bit>

#include "base/checksum_avx2.h"
#include "base/error.h"

namespace kvgraft {

static_assert(std::endian::native == std::endian::little, "hashes and formats are little-endian");

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit(context_.get(), EVP_sha256()) != 1) {
    fail(ErrorKind::Unavailable, "OpenSSL does not provide SHA-256");
  }
}

Sha256& Sha256::update(ByteView bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

Sha256& Sha256::field(std::string_view text) {
  const uint64_t size = text.size();
  return update(std::as_bytes(std::span(&size, 1))).update(bytes_of(text));
}

Digest Sha256::finish() {
  Digest digest;
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest;
}

Digest sha256(ByteView bytes) { return Sha256().update(bytes).finish(); }

Checksum checksum(ByteView bytes) {
  XXH128_canonical_t canonical;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    checksum_avx2(bytes.data(), bytes.size(), canonical.digest);
    return std::bit_cast<Checksum>(canonical);
  }
#endif
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::bit_cast<Checksum>(canonical);
}

std::string to_hex(ByteView bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

bool from_hex(std::string_view hex, std::span<std::byte> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  if (hex.size() != 2 * bytes.size() || hex.find_first_not_of(kDigits) != hex.npos) return false;
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = std::byte(kDigits.find(hex[2 * i]) * 16 + kDigits.find(hex[2 * i + 1]));
  }
  return true;
}

}  // namespace kvgraft
