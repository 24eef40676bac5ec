#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

struct archive;

/// The container of a bundle: a plain tar file with a member SHA256SUMS that lists all the others.
namespace kvgraft::store {

class ArchiveWriter {
 public:
  /// Nothing appears at `path` before `commit`.
  explicit ArchiveWriter(const std::filesystem::path& path);
  ~ArchiveWriter();

  void add(const std::string& name, std::string_view bytes);
  void commit();

 private:
  void append(const std::string& name, std::string_view bytes);
  void require(bool ok) const;

  AtomicFile file_;
  std::string manifest_;
  size_t members_ = 0;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

/// Reads members where they lie, so no name in an archive ever becomes a path. A malformed or
/// altered archive throws Corrupt.
class ArchiveReader {
 public:
  /// Checks that the members are plain files, and exactly those of the manifest.
  explicit ArchiveReader(const std::filesystem::path& path);

  /// Sorted, and without the manifest.
  std::vector<std::string> names() const;

  /// A member, checked against the manifest.
  std::string read(const std::string& name, uint64_t max_bytes) const;

 private:
  struct Member {
    uint64_t offset = 0;
    uint64_t size = 0;
    Digest digest{};
  };

  void scan();
  void apply_manifest();
  std::string bytes_at(const std::string& name, uint64_t max_bytes) const;

  File file_;
  std::map<std::string, Member> members_;
};

}  // namespace kvgraft::store
