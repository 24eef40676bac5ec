#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace kvgraft::knowledge::documents {

/// A file to read, or a file or folder that is passed over.
struct Found {
  std::filesystem::path path;  ///< Absolute.
  uint64_t bytes = 0;
  std::string why_not;  ///< Empty for a file to read.
};

struct Walk {
  std::vector<Found> found;                    ///< Each once, in the order of their names.
  std::vector<std::filesystem::path> folders;  ///< Those that were named, with links resolved.
  std::vector<std::string> missing;            ///< Named, but not there.
};

/// Lists what `paths` name or hold. Within a folder it passes over links, hidden names, what git
/// would ignore, and `store`; a path that is named is always taken.
Walk walk(std::span<const std::filesystem::path> paths, const std::filesystem::path& store,
          const std::stop_token& cancel);

}  // namespace kvgraft::knowledge::documents
