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

// MADV_POPULATE_WRITE would hold a lock for which every thread waits whose heap grows.
void populate(std::span<std::byte> range) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  for (size_t at = 0; at < range.size(); at += page) {
    *static_cast<volatile std::byte*>(&range[at]) = {};
  }
}

}  // namespace kvgraft::pages
