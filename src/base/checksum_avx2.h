#pragma once

#include <cstddef>

namespace kvgraft {

/// `checksum` for a CPU with AVX2, which packaged builds of xxHash do not use. It is several times
/// as fast, and every byte of a graft passes through it. `digest` takes 16 bytes.
void checksum_avx2(const void* data, size_t size, unsigned char* digest);

}  // namespace kvgraft
