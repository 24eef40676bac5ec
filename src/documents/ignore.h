#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::knowledge::documents {

/// The patterns of one .gitignore.
class IgnoreFile {
 public:
  /// The patterns in `text` are relative to `folder`.
  IgnoreFile(std::filesystem::path folder, std::string_view text);

  /// What the last pattern that matches says of a path under the folder. Nothing if none matches.
  /// As in git, the caller does not look into a folder that is ignored.
  std::optional<bool> ignores(const std::filesystem::path& path, bool is_folder) const;

 private:
  struct Pattern {
    std::vector<std::string> parts;  ///< A glob for each name of a path; "**" for any number.
    bool negated = false;
    bool folders_only = false;
  };

  void add(std::string_view line);

  std::filesystem::path folder_;
  std::vector<Pattern> patterns_;
};

}  // namespace kvgraft::knowledge::documents
