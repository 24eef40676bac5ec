#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace kvgraft::engine {

/// What tells one version of a file from the next without reading it. It includes the inode's
/// change time, which every write advances and no program can set.
class FileStamp {
 public:
  explicit FileStamp(const std::filesystem::path& path);

  const std::string& text() const { return text_; }

  bool is_current() const { return FileStamp(path_).text_ == text_; }

  /// Whether the file is on a file system that we know to note every write, to within milliseconds.
  bool is_reliable() const { return reliable_; }

  /// Makes sure that any later write gives another stamp. Call it before reading the file.
  void settle() const;

 private:
  std::filesystem::path path_;
  std::string text_;
  int64_t changed_ns_ = 0;
  bool reliable_ = false;
};

}  // namespace kvgraft::engine
