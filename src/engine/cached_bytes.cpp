// A file is named by its key. It holds the bytes, the checksum of each piece of 256 KiB, the count
// of the bytes, and a SHA-256 of the key, the checksums and the count. So a file needs no sync:
// what a crash tears is found and made again.

#include "engine/cached_bytes.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <tuple>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/pages.h"
#include "base/size.h"
#include "engine/watched_file.h"
#include "kvgraft/options.h"

namespace kvgraft::engine {
namespace {

namespace fs = std::filesystem;

/// Written at once, so many bytes become one huge page of the system's file cache.
constexpr size_t kWritten = size_t{2} << 20;
/// Small enough to be in the core's cache still, when it is used after its check.
constexpr size_t kPiece = size_t{256} << 10;

struct Trailer {
  uint64_t size;
  Digest seal;
};

size_t pieces_in(size_t bytes) { return (bytes + kPiece - 1) / kPiece; }

ByteView piece_of(ByteView bytes, size_t index) {
  return bytes.subspan(index * kPiece, std::min(kPiece, bytes.size() - index * kPiece));
}

size_t file_size_for(size_t bytes) {
  return bytes + pieces_in(bytes) * sizeof(Checksum) + sizeof(Trailer);
}

fs::path folder_of_files() { return default_cache_dir() / "weights"; }

fs::path make_folder() {
  fs::path folder = folder_of_files();
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  return folder;
}

/// Files of another form have other names, so that releases can share the folder.
fs::path path_of(const Digest& key) {
  return folder_of_files() / to_hex(Sha256().field("pieces").update(key).finish());
}

uint64_t cache_cap() try {
  return parse_size(environment("KVGRAFT_WEIGHT_CACHE").value_or("20G"));
} catch (const Error& error) {
  fail(error.kind(), "KVGRAFT_WEIGHT_CACHE: {}", error.what());
}

Trailer trailer_for(const Digest& key, uint64_t size, ByteView checksums) {
  return {size, Sha256().update(key).update(checksums).field(std::to_string(size)).finish()};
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
  std::vector<std::byte> held;
  std::vector<Checksum> sums;
  uint64_t size = 0;
  const auto flush = [&] {
    for (size_t i = 0; i < pieces_in(held.size()); ++i) sums.push_back(checksum(piece_of(held, i)));
    file.write(held);
    size += held.size();
    held.clear();
  };
  make([&](ByteView bytes) {
    while (!bytes.empty()) {
      const ByteView part = bytes.first(std::min(bytes.size(), kWritten - held.size()));
      held.insert(held.end(), part.begin(), part.end());
      bytes = bytes.subspan(part.size());
      if (held.size() == kWritten) flush();
    }
  });
  flush();
  const ByteView checksums = std::as_bytes(std::span(sums));
  const Trailer trailer = trailer_for(key, size, checksums);
  file.write(checksums);
  file.write(std::as_bytes(std::span(&trailer, 1)));
}

/// Makes the file at `path`, if `cap` and the disk have room for it.
void store(const fs::path& path, const Digest& key, uint64_t size, uint64_t cap,
           const CachedBytes::Make& make) {
  const fs::path folder = make_folder();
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
  /// Null if the file is missing, or its checksums are damaged.
  static std::unique_ptr<Mapping> open(const Digest& key) try {
    if (!fs::exists(path_of(key))) return nullptr;
    auto mapping = std::make_unique<Mapping>(path_of(key));
    if (mapping->read_checksums(key)) return mapping;
    mapping->condemn();
    return nullptr;
  } catch (const std::system_error& error) {
    log::debug("cannot read {}: {}", path_of(key).string(), error.what());
    return nullptr;
  }

  explicit Mapping(const fs::path& path) : file_(path) {
    const size_t size = file_.first_stamp().size;
    if (size < sizeof(Trailer)) return;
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

  ByteView bytes() const { return bytes_; }
  int descriptor() const { return file_.descriptor(); }
  // The change time says nothing here: each process that opens the file sets its time of access.
  bool is_intact() const {
    const FileStamp now = file_.stamp();
    return !file_.is_torn() && now.size == all_.size() &&
           now.modified == file_.first_stamp().modified;
  }

  bool verify(ByteView part, const kernels::ForEach& for_each) {
    if (part.empty()) return true;
    const auto offset = static_cast<size_t>(part.data() - bytes_.data());
    const size_t first = offset / kPiece;
    const std::span states =
        std::span(states_).first(pieces_in(offset + part.size())).subspan(first);
    const auto is_sound = [](State state) { return state == State::Sound; };
    if (std::ranges::all_of(states, is_sound)) return true;
    for_each(states.size(), kPiece, [&](size_t i) {
      if (states[i] != State::Unread) return;
      const bool fits = checksum(piece_of(bytes_, first + i)) == checksums_[first + i];
      states[i] = fits ? State::Sound : State::Damaged;
    });
    if (std::ranges::all_of(states, is_sound)) return true;
    condemn();
    return false;
  }

 private:
  enum class State : uint8_t { Unread, Sound, Damaged };

  bool read_checksums(const Digest& key) {
    if (all_.empty()) return false;
    Trailer trailer{};
    std::memcpy(&trailer, all_.last(sizeof trailer).data(), sizeof trailer);
    if (trailer.size > all_.size() || file_size_for(trailer.size) != all_.size()) return false;
    bytes_ = all_.first(trailer.size);
    states_.resize(pieces_in(bytes_.size()));
    checksums_.resize(states_.size());
    const auto checksums = std::as_writable_bytes(std::span(checksums_));
    std::ranges::copy(all_.subspan(bytes_.size(), checksums.size()), checksums.begin());
    return trailer_for(key, trailer.size, checksums).seal == trailer.seal;
  }

  void condemn() {
    if (std::exchange(is_condemned_, true)) return;
    log::warn("{} is damaged, so it is made again from the model", file_.path().string());
    if (FileStamp::of(file_.path()).inode == file_.first_stamp().inode)
      ::unlink(file_.path().c_str());
  }

  WatchedFile file_;
  ByteView all_;
  ByteView bytes_;
  std::vector<Checksum> checksums_;
  std::vector<State> states_;  ///< Of each piece.
  bool is_condemned_ = false;
};

std::optional<CachedBytes> CachedBytes::find(const Digest& key) {
  std::unique_ptr<Mapping> mapping = cache_cap() > 0 ? Mapping::open(key) : nullptr;
  return mapping ? std::optional(CachedBytes(std::move(mapping))) : std::nullopt;
}

bool CachedBytes::can_keep(size_t size) try {
  return size <= cache_cap() && ::access(make_folder().c_str(), W_OK) == 0;
} catch (const std::system_error&) {
  return false;
}

CachedBytes::CachedBytes(std::unique_ptr<Mapping> mapping)
    : mapping_(std::move(mapping)), bytes_(mapping_->bytes()) {}

CachedBytes::CachedBytes(const std::optional<Digest>& key, size_t size, const Make& make) {
  constexpr size_t kDiskBlock = 4096;
  const uint64_t on_disk = (file_size_for(size) + kDiskBlock - 1) / kDiskBlock * kDiskBlock;
  if (key && on_disk <= cache_cap()) {
    mapping_ = Mapping::open(*key);
    try {
      if (!mapping_) {
        store(path_of(*key), *key, on_disk, cache_cap(), make);
        mapping_ = Mapping::open(*key);
      }
    } catch (const std::system_error& error) {
      log::debug("cannot keep {}: {}", path_of(*key).string(), error.what());
    }
  }
  if (mapping_ && mapping_->bytes().size() == size) {
    bytes_ = mapping_->bytes();
    return;
  }
  mapping_.reset();
  buffer_ = Buffer(size);
  bytes_ = buffer_.bytes();
  auto end = buffer_.bytes().begin();
  make([&](ByteView bytes) { end = std::ranges::copy(bytes, end).out; });
}

CachedBytes::CachedBytes(CachedBytes&&) noexcept = default;
CachedBytes::~CachedBytes() = default;

int CachedBytes::descriptor() const { return mapping_ ? mapping_->descriptor() : -1; }

bool CachedBytes::verify(ByteView part, const kernels::ForEach& for_each) {
  return !mapping_ || mapping_->verify(part, for_each);
}

bool CachedBytes::is_intact() const { return !mapping_ || mapping_->is_intact(); }

}  // namespace kvgraft::engine
