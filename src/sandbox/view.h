#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "base/process.h"

namespace kvgraft::knowledge {

/// The part of the file system that a sandbox is given: some files and folders to read, and the
/// way to them.
class View {
 public:
  /// All paths are absolute. Those of `readable` that are missing are left out.
  View(const std::vector<std::filesystem::path>& readable,
       const std::filesystem::path& working_folder);

  const std::filesystem::path& working_folder() const { return working_folder_; }

  /// A Landlock ruleset that allows reading these, writing to /dev/null, and nothing else. Throws
  /// Unavailable if the kernel has no Landlock.
  Descriptor ruleset() const;

  /// Whether looking up `path`, links and all, stays inside the view at every step.
  bool contains(const std::filesystem::path& path) const;

 private:
  std::vector<std::filesystem::path> roots_;  // With their links resolved.
  std::set<std::filesystem::path> steps_;     // The folders and links that lead to them.
  std::filesystem::path working_folder_;
};

}  // namespace kvgraft::knowledge
