#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "kvgraft/error.h"

/// All file access of the store. Failures are Errors that name the path and the cause: NotFound
/// for a missing file, Corrupt for one that ends early, and Io for what the system refuses.
namespace kvgraft {

/// The Io failure that freeing space cures.
struct DiskFull : Error {
  explicit DiskFull(const std::string& message) : Error(ErrorKind::Io, message) {}
};

/// An open file. Several threads may call `read_at` at once.
class File {
 public:
  enum class Access { Private, Umask };  ///< Who may read a new file.
  enum class Lock { Shared, Exclusive };

  /// Opens a file or a folder for reading.
  static File open(const std::filesystem::path& path);
  /// Opens a new file for writing. Fails if the name is taken, even by a link.
  static File create(const std::filesystem::path& path, Access access = Access::Private);
  /// Opens a file to write at its end, and creates it if it is missing.
  static File append(const std::filesystem::path& path);

  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const;

  /// Reads the next bytes, and returns how many. 0 is the end.
  size_t read(std::span<std::byte> into);
  /// Fills `into` from `offset`.
  void read_at(uint64_t offset, std::span<std::byte> into) const;
  void write(ByteView bytes);
  void sync();

  /// Takes an advisory lock that lasts until the file is closed. It holds against every other
  /// File, in this process too.
  bool try_lock(Lock kind);
  /// Waits for an exclusive lock. Fails with Busy after about a minute.
  void lock();

 private:
  friend class AtomicFile;

  File(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  std::filesystem::path path_;
  int descriptor_;
};

/// A file that appears whole and durably at `commit`, or not at all. Until then it has no name, so
/// a kill leaves nothing behind, unless the file system cannot make such files.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path, File::Access access = File::Access::Private);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(ByteView bytes) { file_.write(bytes); }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  ///< The name that it has for now, if it has one.
  File file_;
};

/// The whole of a file or a pipe. A folder, or more than `max_bytes`, is InvalidInput.
std::string read_file(const std::filesystem::path& path, uint64_t max_bytes);

/// Replaces a file atomically and durably.
void write_file(const std::filesystem::path& path, ByteView bytes,
                File::Access access = File::Access::Private);

/// Makes a folder, and any missing above it, for its owner alone.
void create_private_dir(const std::filesystem::path& path);

/// Leaves a file to its owner alone.
void make_private(const std::filesystem::path& path);

/// Fails unless this process may write to the file or folder.
void require_writable(const std::filesystem::path& path);

/// The names in a folder, sorted. A missing folder has none.
std::vector<std::filesystem::path> list_dir(const std::filesystem::path& path);

/// The size of a file, or nothing if it is missing.
std::optional<uint64_t> size_of_file(const std::filesystem::path& path);

/// Whether a stranger's `name` is safe to use for a file in a folder of ours.
bool is_plain_name(std::string_view name);

/// In hex.
std::string sha256_of_file(const std::filesystem::path& path);

void rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Removes a file, if it is there.
void remove_file(const std::filesystem::path& path);

/// Makes the names in the folder that holds `path` durable.
void sync_parent(const std::filesystem::path& path);

enum class IoCall { Open, Read, Write, Sync, Truncate, Rename, Remove, MakeDir };

/// The seam for tests. While one lives, its hook is asked before every call above and every file
/// operation of SQLite, and returns the errno to fail with, or 0. Calls to the hook never overlap.
class FaultInjector {
 public:
  explicit FaultInjector(std::function<int(IoCall)> hook);
  FaultInjector(const FaultInjector&) = delete;
  FaultInjector& operator=(const FaultInjector&) = delete;
  ~FaultInjector();

  /// The errno that `call` must fail with, or 0.
  static int fault(IoCall call);
};

}  // namespace kvgraft
