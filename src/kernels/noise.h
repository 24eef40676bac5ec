#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace kvgraft::kernels {

/// The generator of the goldens' inputs, which gives the same numbers on every platform.
class Noise {
 public:
  explicit Noise(uint64_t seed) : state_(seed) {}

  uint32_t bits() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<uint32_t>(state_ >> 32);
  }

  /// Uniform in [-range, range).
  std::vector<float> floats(size_t count, float range = 1) {
    std::vector<float> values(count);
    for (float& v : values) v = static_cast<float>(static_cast<int32_t>(bits())) * 0x1p-31F * range;
    return values;
  }

  /// A float16 of either sign below 2, and sometimes subnormal.
  uint16_t half() {
    const uint32_t b = bits();
    return (b >> 16 & 0x83FF) | (b % 61 == 0 ? 0 : 12 + (b >> 8 & 3)) << 10;
  }

  std::vector<uint16_t> halves(size_t count) {
    std::vector<uint16_t> values(count);
    for (uint16_t& v : values) v = half();
    return values;
  }

  /// Blocks of weights, of `size` random bytes but for a `half` at each of `halves_at`.
  static std::vector<std::byte> blocks(size_t count, size_t size,
                                       std::span<const size_t> halves_at) {
    Noise noise(count);
    std::vector<std::byte> bytes(count * size);
    for (std::byte& b : bytes) b = static_cast<std::byte>(noise.bits() >> 24);
    for (size_t block = 0; block < bytes.size(); block += size) {
      for (const size_t at : halves_at) {
        const uint16_t half = noise.half();
        bytes[block + at] = static_cast<std::byte>(half);
        bytes[block + at + 1] = static_cast<std::byte>(half >> 8);
      }
    }
    return bytes;
  }

 private:
  uint64_t state_;
};

/// The goldens' hash: FNV-1a over the bytes of the values.
template <class T>
uint64_t hash_of(const std::vector<T>& values) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const std::byte b : std::as_bytes(std::span(values))) {
    hash = (hash ^ std::to_integer<uint64_t>(b)) * 0x100000001B3;
  }
  return hash;
}

}  // namespace kvgraft::kernels
