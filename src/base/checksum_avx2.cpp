// This file alone is compiled for AVX2, so it may include no inline code that others share.

#include "base/checksum_avx2.h"

#ifdef __x86_64__
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kvgraft {

void checksum_avx2(const void* data, size_t size, unsigned char* digest) {
  XXH128_canonicalFromHash(reinterpret_cast<XXH128_canonical_t*>(digest), XXH3_128bits(data, size));
}

}  // namespace kvgraft
#endif
