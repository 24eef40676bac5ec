#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

#include "base/descriptor.h"

namespace kvgraft::engine {

/// What tells one version of a file from the next without reading it. All zero for no file.
struct FileStamp {
  static FileStamp of(const std::filesystem::path& path);

  bool operator==(const FileStamp&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  std::chrono::nanoseconds modified{};
  /// Every write advances it, and no program can set it. A new name or mode advances it too.
  std::chrono::nanoseconds changed{};
};

std::string to_string(const FileStamp& stamp);

/// An open file that this process maps, and that another may overwrite or cut short meanwhile.
///
/// Reading a mapped page that the file has lost raises SIGBUS. While this lives, such a mapping
/// turns to zeros instead, whoever made it. So ask `is_torn` and `stamp` before trusting a result.
class WatchedFile {
 public:
  /// Throws std::system_error.
  explicit WatchedFile(const std::filesystem::path& path);
  ~WatchedFile();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return file_.get(); }

  /// Of the file that was opened, whatever its path names now.
  FileStamp stamp() const;
  const FileStamp& first_stamp() const { return first_stamp_; }

  /// Whether a mapping of it has turned to zeros.
  bool is_torn() const { return is_torn_; }

 private:
  class Guard;

  std::filesystem::path path_;
  Descriptor file_;
  FileStamp first_stamp_;
  void* landmark_;  ///< A mapped page of it, by which its other mappings are recognised.
  std::atomic<bool> is_torn_ = false;
};

}  // namespace kvgraft::engine
