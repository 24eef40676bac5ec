#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

namespace kvgraft::pages {
namespace {

void advise(std::span<const std::byte> range, int advice) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  void* first = const_cast<std::byte*>(range.data());
  size_t size = range.size();
  if (std::align(page, page, first, size) != nullptr) ::madvise(first, size / page * page, advice);
}

}  // namespace

void release(std::span<const std::byte> range) { advise(range, MADV_DONTNEED); }

void prefer_huge(std::span<const std::byte> range) { advise(range, MADV_HUGEPAGE); }

void populate(std::span<const std::byte> range) {
  constexpr int kPopulateWrite = 23;  // Linux 5.14's MADV_POPULATE_WRITE, which older headers lack.
  advise(range, kPopulateWrite);
}

}  // namespace kvgraft::pages
