#include "base/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <clocale>
#include <memory>
#include <new>
#include <set>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"

namespace kvgraft {
namespace {

constexpr size_t kMaxMembers = 65536;
constexpr size_t kUnpackedChunkBytes = size_t{1} << 16;

void check_unpacked(uint64_t bytes, uint64_t max_bytes) {
  if (bytes <= max_bytes) return;
  fail(ErrorKind::InvalidInput, "it unpacks to more than the limit of {}", format_size(max_bytes));
}

[[noreturn]] void fail_to_unpack(const char* cause) {
  fail(ErrorKind::InvalidInput, "it is damaged, and cannot be unpacked ({})",
       excerpt(cause != nullptr ? cause : "it ends too soon"));
}

/// libarchive does not look at gzip's checksum.
std::string gunzip(std::string_view bytes, uint64_t max_bytes) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data())),
                  .avail_in = static_cast<uInt>(bytes.size())};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  std::string text;
  std::string chunk(kUnpackedChunkBytes, '\0');
  while (true) {
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = chunk.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) fail_to_unpack(stream.msg);
    check_unpacked(text.append(chunk, 0, chunk.size() - stream.avail_out).size(), max_bytes);
    if (status == Z_OK) continue;
    // Another stream may follow, or else padding.
    if (stream.avail_in == 0 || *stream.next_in == 0) return text;
    inflateReset(&stream);
  }
}

/// libarchive converts names to the thread's locale, and loses those that it cannot spell there.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { ::uselocale(before_); }

 private:
  static locale_t utf8() {
    static const locale_t kLocale = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return kLocale;
  }

  locale_t before_ = ::uselocale(utf8());
};

/// Reads an archive's members in turn, within one limit for them all.
class Unpacker {
 public:
  /// Each of `abilities` switches on a format or a compression.
  Unpacker(std::string_view bytes, uint64_t max_bytes,
           std::initializer_list<int (*)(archive*)> abilities)
      : max_bytes_(max_bytes) {
    if (!archive_) throw std::bad_alloc();
    for (const auto ability : abilities) ability(archive_.get());
    require(archive_read_open_memory(archive_.get(), bytes.data(), bytes.size()));
  }

  /// Null after the last.
  archive_entry* next() {
    if (++members_ > kMaxMembers) {
      fail(ErrorKind::InvalidInput, "it has more than {} members", kMaxMembers);
    }
    archive_entry* entry = nullptr;
    return require(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF ? nullptr
                                                                                    : entry;
  }

  std::string content() {
    std::string bytes;
    while (const la_ssize_t size =
               archive_read_data(archive_.get(), chunk_.data(), chunk_.size())) {
      if (size < 0) require(ARCHIVE_FATAL);
      check_unpacked(unpacked_ += size, max_bytes_);
      bytes.append(chunk_, 0, size);
    }
    return bytes;
  }

 private:
  int require(int status) const {
    if (status < ARCHIVE_WARN) fail_to_unpack(archive_error_string(archive_.get()));
    return status;
  }

  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  std::string chunk_ = std::string(kUnpackedChunkBytes, '\0');
  uint64_t max_bytes_;
  size_t members_ = 0;
  uint64_t unpacked_ = 0;
};

}  // namespace

std::string_view unpacked_name(std::string_view name) {
  static const std::set<std::string> kExtensions = {".gz", ".bz2", ".xz", ".zst"};
  const size_t dot = name.rfind('.');
  const bool packed = dot != name.npos && kExtensions.contains(fold_case(name.substr(dot)));
  return packed ? name.substr(0, dot) : name;
}

std::string decompress(std::string_view bytes, uint64_t max_bytes) {
  if (bytes.starts_with("\x1F\x8B")) return gunzip(bytes, max_bytes);
  Unpacker unpacker(bytes, max_bytes,
                    {archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                     archive_read_support_filter_zstd, archive_read_support_format_raw,
                     archive_read_support_format_empty});
  return unpacker.next() == nullptr ? "" : unpacker.content();
}

Members unzip(std::string_view bytes, uint64_t max_bytes,
              const std::function<bool(std::string_view)>& wanted) {
  const Utf8Locale locale;
  Unpacker unpacker(bytes, max_bytes, {archive_read_support_format_zip_seekable});
  Members members;
  while (archive_entry* entry = unpacker.next()) {
    const char* name = archive_entry_pathname(entry);
    if (name != nullptr && archive_entry_filetype(entry) == AE_IFREG)
      members[name] = wanted(name) ? unpacker.content() : "";
  }
  return members;
}

std::string zip(const Members& members) {
  constexpr size_t kMostHeaderBytes = 512;
  size_t size = kUnpackedChunkBytes;
  for (const auto& [name, content] : members)
    size += kMostHeaderBytes + 2 * name.size() + content.size();
  std::string bytes(size, '\0');

  const Utf8Locale locale;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  if (!writer || !entry) throw std::bad_alloc();
  archive_write_set_format_zip(writer.get());
  archive_write_set_options(writer.get(), "compression-level=1");
  archive_write_open_memory(writer.get(), bytes.data(), bytes.size(), &size);
  for (const auto& [name, content] : members) {
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_entry_set_size(entry.get(), std::ssize(content));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), content.data(), content.size());
  }
  if (archive_write_close(writer.get()) != ARCHIVE_OK)
    fail(ErrorKind::Io, "a zip file could not be made");
  bytes.resize(size);
  return bytes;
}

}  // namespace kvgraft
