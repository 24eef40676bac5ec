#include "store/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/size.h"

namespace kvgraft::store {
namespace {

constexpr const char* kManifest = "SHA256SUMS";
constexpr size_t kMaxMembers = 1'000'000;
constexpr size_t kMaxName = 100;  // What a ustar header holds.
constexpr size_t kDigits = 2 * sizeof(Digest);
constexpr std::string_view kSeparator = "  ";

/// Runs `action` inside a callback of libarchive, whose C frames no exception may cross.
template <class Action>
la_ssize_t guarded(archive* archive, Action action) {
  try {
    return static_cast<la_ssize_t>(action());
  } catch (const std::exception& error) {
    archive_set_error(archive, EIO, "%s", error.what());
    return -1;
  }
}

std::string_view error_of(archive* archive) {
  const char* text = archive_error_string(archive);
  return text != nullptr ? text : "malformed archive";
}

/// Feeds a file to libarchive, which then skips over the members' contents.
struct Feed {
  const File& file;
  uint64_t size = file.size();
  uint64_t offset = 0;
  std::array<std::byte, 4096> buffer{};

  static la_ssize_t read(archive* archive, void* self, const void** data) {
    Feed& feed = *static_cast<Feed*>(self);
    return guarded(archive, [&] {
      const size_t count = std::min<uint64_t>(feed.buffer.size(), feed.size - feed.offset);
      feed.file.read_at(feed.offset, std::span(feed.buffer).first(count));
      feed.offset += count;
      *data = feed.buffer.data();
      return count;
    });
  }

  static la_int64_t skip(archive* /*archive*/, void* self, la_int64_t wanted) {
    Feed& feed = *static_cast<Feed*>(self);
    const uint64_t count = std::min<uint64_t>(wanted, feed.size - feed.offset);
    feed.offset += count;
    return static_cast<la_int64_t>(count);
  }
};

std::string name_of(archive_entry* entry) {
  const char* path = archive_entry_pathname(entry);
  std::string_view name = path != nullptr ? path : "";
  if (name.starts_with("./")) name.remove_prefix(2);
  const bool plain = archive_entry_filetype(entry) == AE_IFREG &&
                     archive_entry_hardlink(entry) == nullptr &&
                     archive_entry_sparse_count(entry) == 0;
  if (!plain || name.size() > kMaxName) {
    fail(ErrorKind::Corrupt, "{:?} is not a plain member", name.substr(0, kMaxName));
  }
  return std::string(name);
}

}  // namespace

ArchiveWriter::ArchiveWriter(const std::filesystem::path& path)
    : file_(path), archive_(archive_write_new(), archive_write_free) {
  const auto write = [](archive* archive, void* file, const void* data, size_t size) {
    return guarded(archive, [&] {
      static_cast<AtomicFile*>(file)->write({static_cast<const std::byte*>(data), size});
      return size;
    });
  };
  require(archive_write_set_format_ustar(archive_.get()) == ARCHIVE_OK &&
          archive_write_set_bytes_per_block(archive_.get(), 0) == ARCHIVE_OK &&
          archive_write_open(archive_.get(), &file_, nullptr, write, nullptr) == ARCHIVE_OK);
}

ArchiveWriter::~ArchiveWriter() = default;

void ArchiveWriter::add(const std::string& name, std::string_view bytes) {
  if (++members_ == kMaxMembers) {
    fail(ErrorKind::InvalidInput, "a bundle holds fewer than {} entries and blocks; see --state",
         kMaxMembers);
  }
  append(name, bytes);
  manifest_ += fmt::format("{}{}{}\n", to_hex(sha256(bytes_of(bytes))), kSeparator, name);
}

void ArchiveWriter::commit() {
  append(kManifest, manifest_);
  require(archive_write_close(archive_.get()) == ARCHIVE_OK);
  file_.commit();
}

void ArchiveWriter::append(const std::string& name, std::string_view bytes) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
  archive_entry_set_size(entry.get(), std::ssize(bytes));
  require(archive_write_header(archive_.get(), entry.get()) == ARCHIVE_OK &&
          archive_write_data(archive_.get(), bytes.data(), bytes.size()) == std::ssize(bytes) &&
          archive_write_finish_entry(archive_.get()) == ARCHIVE_OK);
}

void ArchiveWriter::require(bool ok) const {
  if (!ok) fail(ErrorKind::Io, "{}", error_of(archive_.get()));
}

ArchiveReader::ArchiveReader(const std::filesystem::path& path) : file_(File::open(path)) {
  scan();
  apply_manifest();
}

void ArchiveReader::scan() {
  Feed feed{file_};
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  if (archive_read_open2(tar.get(), &feed, nullptr, Feed::read, Feed::skip, nullptr) !=
      ARCHIVE_OK) {
    fail(ErrorKind::Corrupt, "it is not an uncompressed tar file");
  }
  for (;;) {
    archive_entry* entry = nullptr;
    const int code = archive_read_next_header(tar.get(), &entry);
    if (code == ARCHIVE_EOF) return;
    if (code != ARCHIVE_OK) fail(ErrorKind::Corrupt, "it is cut short or malformed");
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    const std::string name = name_of(entry);
    const Member member{.offset = static_cast<uint64_t>(archive_filter_bytes(tar.get(), 0)),
                        .size = static_cast<uint64_t>(archive_entry_size(entry))};
    if (member.size > feed.size - member.offset) fail(ErrorKind::Corrupt, "it is cut short");
    if (!members_.emplace(name, member).second) fail(ErrorKind::Corrupt, "it has {:?} twice", name);
    if (members_.size() > kMaxMembers) {
      fail(ErrorKind::Corrupt, "it has more than {} members", kMaxMembers);
    }
  }
}

void ArchiveReader::apply_manifest() {
  constexpr size_t kNameAt = kDigits + kSeparator.size();
  const std::string manifest = bytes_at(kManifest, kMaxMembers * (kNameAt + kMaxName + 1));
  members_.erase(kManifest);
  std::set<std::string> listed;
  for (const auto range : std::views::split(manifest, '\n')) {
    const std::string_view line(range.begin(), range.end());
    if (line.empty()) continue;
    const std::string name(line.substr(std::min(kNameAt, line.size()), kMaxName + 1));
    const auto member = members_.find(name);
    if (member == members_.end()) fail(ErrorKind::Corrupt, "it lacks {:?}", name);
    if (!from_hex(line.substr(0, kDigits), member->second.digest) || !listed.insert(name).second) {
      fail(ErrorKind::Corrupt, "its manifest is malformed");
    }
  }
  for (const auto& [name, member] : members_) {
    if (!listed.contains(name)) fail(ErrorKind::Corrupt, "{:?} is not in its manifest", name);
  }
}

std::vector<std::string> ArchiveReader::names() const {
  const auto keys = std::views::keys(members_);
  return {keys.begin(), keys.end()};
}

std::string ArchiveReader::bytes_at(const std::string& name, uint64_t max_bytes) const {
  const auto member = members_.find(name);
  if (member == members_.end()) fail(ErrorKind::Corrupt, "it lacks {:?}", name);
  if (member->second.size > max_bytes) {
    fail(ErrorKind::Corrupt, "{:?} is larger than {}", name, format_size(max_bytes));
  }
  std::string bytes(member->second.size, '\0');
  file_.read_at(member->second.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string ArchiveReader::read(const std::string& name, uint64_t max_bytes) const {
  std::string bytes = bytes_at(name, max_bytes);
  if (sha256(bytes_of(bytes)) != members_.at(name).digest) {
    fail(ErrorKind::Corrupt, "{:?} does not match the manifest", name);
  }
  return bytes;
}

}  // namespace kvgraft::store
