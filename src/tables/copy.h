#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "sandbox/sandbox.h"
#include "tables/connection.h"
#include "tables/typing.h"

namespace kvgraft::knowledge::tables {

/// A file's tables with their types, in SQLite.
struct Copy {
  Connection connection{nullptr, nullptr};
  std::vector<TypedTable> tables;
  /// Files that are derived from this very copy have names that begin so. Empty if it is in memory.
  std::filesystem::path prefix;
};

/// The copy in `limits.copies`, which is made if the file's bytes are not those that it was made
/// from. Where nothing can be written, it is made in memory. Throws InvalidInput.
Copy copy_of(const std::filesystem::path& file, const Limits& limits);

/// Has the file read in this encoding from now on, unless it is UTF-8.
void keep_encoding(const std::filesystem::path& file, std::string_view encoding,
                   const Limits& limits);

/// Has the file read again, as after its copy was found damaged.
void drop_copy(const std::filesystem::path& file, const Limits& limits);

}  // namespace kvgraft::knowledge::tables
