// A file is named by its key in hex. It holds the bytes, and then a SHA-256 of the key and of the
// checksum of each piece of 2 MiB. So a file needs no sync: what a crash tears is found and remade.

#include "engine/cached_bytes.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>
#include <tuple>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/pages.h"
#include "base/parallel.h"
#include "base/size.h"
#include "engine/watched_file.h"
#include "kvgraft/options.h"

namespace kvgraft::engine {
namespace {

namespace fs = std::filesystem;

/// Written whole, a piece of this size becomes one huge page of the system's file cache.
constexpr size_t kPiece = size_t{2} << 20;

uint64_t cache_cap() try {
  return parse_size(environment("KVGRAFT_WEIGHT_CACHE").value_or("20G"));
} catch (const Error& error) {
  fail(error.kind(), "KVGRAFT_WEIGHT_CACHE: {}", error.what());
}

Digest seal(const Digest& key, const std::vector<Checksum>& pieces) {
  return Sha256().update(key).update(std::as_bytes(std::span(pieces))).finish();
}

/// Removes the least recently used files, until the others take at most `room` bytes.
void evict(const fs::path& folder, uint64_t room) {
  std::vector<std::tuple<int64_t, int64_t, uint64_t, fs::path>> files;
  uint64_t total = 0;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    struct stat file{};
    if (::lstat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) continue;
    const auto bytes = static_cast<uint64_t>(std::max<int64_t>(file.st_size, 512 * file.st_blocks));
    files.emplace_back(file.st_atim.tv_sec, file.st_atim.tv_nsec, bytes, path);
    total += bytes;
  }
  std::ranges::sort(files);
  for (const auto& [seconds, nanoseconds, bytes, path] : files) {
    if (total <= room) break;
    fs::remove(path);
    total -= bytes;
  }
}

void write_sealed(const Descriptor& file, const Digest& key, const CachedBytes::Make& make) {
  std::vector<std::byte> piece;
  std::vector<Checksum> sums;
  const auto flush = [&] {
    sums.push_back(checksum(piece));
    file.write(piece);
    piece.clear();
  };
  make([&](ByteView bytes) {
    while (!bytes.empty()) {
      const ByteView part = bytes.first(std::min(bytes.size(), kPiece - piece.size()));
      piece.insert(piece.end(), part.begin(), part.end());
      bytes = bytes.subspan(part.size());
      if (piece.size() == kPiece) flush();
    }
  });
  if (!piece.empty()) flush();
  file.write(seal(key, sums));
}

/// Makes the file at `path`, if `cap` and the disk have room for it.
void store(const fs::path& path, const Digest& key, uint64_t size, uint64_t cap,
           const CachedBytes::Make& make) {
  const fs::path folder = path.parent_path();
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  // One writer at a time keeps to the cap. Waiting for it could take longer than doing without.
  const Descriptor lock(folder, O_RDONLY | O_DIRECTORY);
  or_errno(::flock(lock.get(), LOCK_EX | LOCK_NB));
  const fs::path partial = folder / "partial";
  fs::remove(partial);
  fs::remove(path);
  evict(folder, cap - size);
  if (size > fs::space(folder).available / 2) {
    throw std::system_error(std::make_error_code(std::errc::no_space_on_device));
  }
  try {
    write_sealed(Descriptor(partial, O_WRONLY | O_CREAT | O_EXCL), key, make);
    fs::rename(partial, path);
  } catch (...) {
    ::unlink(partial.c_str());
    throw;
  }
}

}  // namespace

class CachedBytes::Mapping {
 public:
  /// Null if the file is missing or damaged.
  static std::unique_ptr<Mapping> open(const fs::path& path, const Digest& key, size_t size,
                                       size_t threads) {
    if (!fs::exists(path)) return nullptr;
    auto mapping = std::make_unique<Mapping>(path, size + key.size());
    if (mapping->is_sealed(key, threads)) return mapping;
    log::warn("{} is damaged, so it is made again from the model", path.string());
    return nullptr;
  }

  Mapping(const fs::path& path, size_t size) : file_(path) {
    void* data = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
    or_errno(data == MAP_FAILED ? -1 : 0);
    all_ = {static_cast<const std::byte*>(data), size};
    pages::prefer_huge(all_);
    // The time of access orders eviction, and most systems would not keep it by themselves.
    const std::array<timespec, 2> times = {{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    ::futimens(file_.descriptor(), times.data());
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { ::munmap(const_cast<std::byte*>(all_.data()), all_.size()); }

  ByteView bytes() const { return all_.first(all_.size() - sizeof(Digest)); }
  // The change time says nothing here: each process that opens the file sets its time of access.
  bool is_intact() const {
    const FileStamp now = file_.stamp();
    return !file_.is_torn() && now.size == all_.size() &&
           now.modified == file_.first_stamp().modified;
  }

 private:
  bool is_sealed(const Digest& key, size_t threads) const {
    if (!is_intact()) return false;
    std::vector<Checksum> sums((bytes().size() + kPiece - 1) / kPiece);
    parallel_for(sums.size(), threads, [&](size_t i) {
      const ByteView rest = bytes().subspan(i * kPiece);
      sums[i] = checksum(rest.first(std::min(kPiece, rest.size())));
    });
    return std::ranges::equal(seal(key, sums), all_.last(sizeof(Digest)));
  }

  WatchedFile file_;
  ByteView all_;
};

CachedBytes::CachedBytes(const std::optional<Digest>& key, size_t size, size_t threads,
                         const Make& make) {
  constexpr size_t kDiskBlock = 4096;
  const uint64_t on_disk = (size + sizeof(Digest) + kDiskBlock - 1) / kDiskBlock * kDiskBlock;
  if (key && on_disk <= cache_cap()) {
    const fs::path path = default_cache_dir() / "weights" / to_hex(*key);
    try {
      mapping_ = Mapping::open(path, *key, size, threads);
      if (!mapping_) {
        store(path, *key, on_disk, cache_cap(), make);
        mapping_ = Mapping::open(path, *key, size, threads);
      }
    } catch (const std::system_error& error) {
      log::debug("cannot keep {}: {}", path.string(), error.what());
    }
  }
  if (mapping_) {
    bytes_ = mapping_->bytes();
    return;
  }
  buffer_ = Buffer(size);
  bytes_ = buffer_.bytes();
  auto end = buffer_.bytes().begin();
  make([&](ByteView bytes) { end = std::ranges::copy(bytes, end).out; });
}

CachedBytes::CachedBytes(CachedBytes&&) noexcept = default;
CachedBytes::~CachedBytes() = default;

bool CachedBytes::is_intact() const { return !mapping_ || mapping_->is_intact(); }

}  // namespace kvgraft::engine
