#include "store/settings.h"

#include <fmt/format.h>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"

namespace kvgraft::store {

std::optional<uint64_t> Setting::read(const std::filesystem::path& store_dir) const {
  constexpr uint64_t kMaxBytes = 4096;
  if (!size_of_file(store_dir / file)) return std::nullopt;
  return parse_count(trim(read_file(store_dir / file, kMaxBytes)));
}

void Setting::write(const std::filesystem::path& store_dir, uint64_t value) const {
  if (read(store_dir) != value) write_file(store_dir / file, bytes_of(fmt::format("{}\n", value)));
}

}  // namespace kvgraft::store
