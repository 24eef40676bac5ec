#include "engine/model_files.h"

#include <sys/mman.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/cached_bytes.h"

namespace kvgraft::engine {
namespace {

// Small enough to stay in the core's cache between the read and the hash. Part of the identity.
constexpr size_t kHashChunk = size_t{256} << 10;

constexpr std::string_view kTouched = "changed while it was read: try again";

/// Whether the file is on a file system that we know to note every write, to within milliseconds.
bool has_reliable_stamps(const WatchedFile& file) {
  // ext4, XFS, Btrfs, F2FS, ZFS and overlayfs. Others have no change time, keep stale ones from a
  // server, or, as tmpfs does, miss writes through a mapping.
  constexpr std::array<uint32_t, 6> kReliable = {0xEF53,     0x58465342, 0x9123683E,
                                                 0xF2F52010, 0x2FC12FC1, 0x794C7630};
  struct statfs system{};
  return ::fstatfs(file.descriptor(), &system) == 0 &&
         (file.first_stamp().changed % std::chrono::seconds(1)).count() != 0 &&
         std::ranges::count(kReliable, static_cast<uint32_t>(system.f_type)) > 0;
}

/// Waits until a write would give another stamp: two within one tick of the kernel's clock do not.
void outlast(const FileStamp& stamp) {
  constexpr std::chrono::nanoseconds kTwoTicks = std::chrono::milliseconds(20);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - stamp.changed;
  std::this_thread::sleep_for(std::min(kTwoTicks, kTwoTicks - age));
}

// Reads rather than maps the file, so that its pages never count as ours.
std::vector<Checksum> checksum_chunks(const WatchedFile& file, int threads) {
  const size_t size = file.first_stamp().size;
  std::vector<Checksum> sums((size + kHashChunk - 1) / kHashChunk);
  parallel_for(threads, threads, [&](size_t share) {
    std::vector<std::byte> chunk;
    for (size_t i = sums.size() * share / threads; i < sums.size() * (share + 1) / threads; ++i) {
      chunk.resize(std::min(kHashChunk, size - i * kHashChunk));
      const auto offset = static_cast<off_t>(i * kHashChunk);
      if (::pread(file.descriptor(), chunk.data(), chunk.size(), offset) != std::ssize(chunk)) {
        fail(ErrorKind::Io, "cannot read all of the model {}", file.path().string());
      }
      sums[i] = checksum(chunk);
    }
  });
  return sums;
}

}  // namespace

void ModelFiles::open(const std::filesystem::path& path) try {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) {
    fail(ErrorKind::NotFound, "the model {} is not a file", path.string());
  }
  outlast(verified_.emplace_back(files_.emplace_back(path).first_stamp()));
} catch (const std::system_error& error) {
  fail(ErrorKind::InvalidInput, "cannot read the model {}: {}", path.string(), error.what());
}

void ModelFiles::add(const std::filesystem::path& part) {
  open(part);
  const std::chrono::system_clock::time_point changed(verified_.back().changed);
  if (made_ < changed && changed < std::chrono::system_clock::now()) refuse(kTouched);
}

std::optional<Digest> ModelFiles::key_for(std::string_view purpose) const {
  if (!std::ranges::all_of(files_, has_reliable_stamps)) return std::nullopt;
  Sha256 key;
  key.field(purpose);
  for (const WatchedFile& file : files_) key.field(to_string(file.first_stamp()));
  return key.finish();
}

// A write through a mapping is noted only if its page was clean.
void ModelFiles::clean_pages() const {
  for (const WatchedFile& file : files_) ::fdatasync(file.descriptor());
}

Digest ModelFiles::remembered_hash(int threads) const {
  const auto checked_hash = [&] {
    const Digest digest = hash(threads);
    check_untouched();
    return digest;
  };
  const std::optional<Digest> key = key_for("hash of files");
  if (!key) return checked_hash();
  return remembered<Digest>(*key, [&] {
    clean_pages();
    return checked_hash();
  });
}

void ModelFiles::read_ahead() const {
  for (const WatchedFile& file : files_) {
    const size_t size = file.first_stamp().size;
    void* all = ::mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file.descriptor(), 0);
    if (all != MAP_FAILED) ::munmap(all, size);
  }
}

Digest ModelFiles::hash(int threads) const {
  Sha256 all;
  for (const WatchedFile& file : files_) {
    const std::vector<Checksum> sums = checksum_chunks(file, threads);
    all.update(std::as_bytes(std::span(sums)));
  }
  return all.finish();
}

void ModelFiles::check_untouched() const {
  for (const WatchedFile& file : files_) {
    if (file.is_torn() || FileStamp::of(file.path()) != file.first_stamp()) refuse(kTouched);
  }
}

void ModelFiles::read(const std::function<void()>& work,
                      const std::function<bool()>& are_the_same) const {
  const uint64_t writes = verify(are_the_same);
  try {
    work();
  } catch (const Error&) {
    verify(are_the_same);  // False weights may be the true cause.
    throw;
  }
  if (verify(are_the_same) != writes) refuse(kTouched);
}

uint64_t ModelFiles::verify(const std::function<bool()>& are_the_same) const {
  const std::scoped_lock lock(mutex_);
  std::vector<FileStamp> stamps(files_.size());
  std::ranges::transform(files_, stamps.begin(), &WatchedFile::stamp);
  if (stamps != verified_) {
    std::ranges::for_each(stamps, outlast);
    const auto first_size = [](const WatchedFile& file) { return file.first_stamp().size; };
    are_intact_ =
        std::ranges::equal(stamps, files_, {}, &FileStamp::size, first_size) && are_the_same();
    if (!std::ranges::equal(stamps, verified_, {}, &FileStamp::modified, &FileStamp::modified)) {
      ++writes_;
    }
    verified_ = std::move(stamps);
  }
  if (!are_intact_ || std::ranges::any_of(files_, &WatchedFile::is_torn)) {
    refuse("was overwritten, or became unreadable, after it was loaded: restart to load it again");
  }
  return writes_;
}

void ModelFiles::refuse(std::string_view problem) const {
  fail(ErrorKind::Busy, "the model {} {}", files_[0].path().filename().string(), problem);
}

}  // namespace kvgraft::engine
