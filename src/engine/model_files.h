#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "engine/watched_file.h"

namespace kvgraft::engine {

/// The files of a loaded model. Its weights are read from them for as long as it is loaded, so a
/// result counts only if they still hold the bytes that its identity was made from.
class ModelFiles {
 public:
  /// Make this before anything reads the file. Throws NotFound or InvalidInput.
  explicit ModelFiles(const std::filesystem::path& path) { open(path); }

  const std::filesystem::path& path() const { return files_[0].path(); }

  /// Adds a further part, which has been read since this object was made.
  void add(const std::filesystem::path& part);

  /// A key under which to remember something about the files so far, until they are written to.
  /// Nothing if the system does not vouch for that. Call `clean_pages` before deriving it.
  std::optional<Digest> key_for(std::string_view purpose) const;
  void clean_pages() const;

  /// Brings the files into the system's cache, for a reader of all their bytes.
  void read_ahead() const;

  /// A hash of every byte. It is remembered on disk for as long as the system vouches that nothing
  /// has written to the files: names, sizes and dates of modification prove nothing.
  Digest remembered_hash(int threads) const;
  /// The same, from the bytes that the files hold now.
  Digest hash(int threads) const;

  /// Throws Busy unless each path still names the file that it did, and nothing has touched that.
  /// A load ends with this, since loaders open files by their paths.
  void check_untouched() const;

  /// Runs `work`, which reads the mapped files, and throws Busy unless they held the loaded bytes
  /// throughout. `are_the_same` compares those bytes. It is asked once after each new stamp, so
  /// that a new name, mode or date does no harm. Thread-safe.
  void read(const std::function<void()>& work, const std::function<bool()>& are_the_same) const;

 private:
  void open(const std::filesystem::path& path);
  /// Returns the number of writes that have been seen and found to change nothing.
  uint64_t verify(const std::function<bool()>& are_the_same) const;
  [[noreturn]] void refuse(std::string_view problem) const;

  const std::chrono::system_clock::time_point made_ = std::chrono::system_clock::now();
  std::deque<WatchedFile> files_;
  mutable std::mutex mutex_;
  mutable std::vector<FileStamp> verified_;  ///< The stamps for which `are_intact_` holds.
  mutable bool are_intact_ = true;
  mutable uint64_t writes_ = 0;
};

}  // namespace kvgraft::engine
