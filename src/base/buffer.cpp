#include "base/buffer.h"

#include "base/error.h"
#include "base/pages.h"
#include "base/size.h"

namespace kvgraft {

Buffer::Buffer(size_t size) : size_(size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  constexpr size_t kCacheLine = 64;
  if (size == 0) return;
  const size_t alignment = size >= kHugePage ? kHugePage : kCacheLine;
  const size_t padded = (size + alignment - 1) / alignment * alignment;
  data_.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, padded)));
  if (!data_) fail(ErrorKind::Unavailable, "cannot get {} of memory", format_size(size));
  if (alignment == kHugePage) pages::prefer_huge({data_.get(), padded});
}

}  // namespace kvgraft
