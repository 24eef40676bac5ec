#include "documents/unpack.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>
#include <new>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "documents/reading.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kMaxMembers = 65536;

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
  Unpacker(std::string_view bytes, std::initializer_list<int (*)(archive*)> abilities) {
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
      unpacked_ += size;
      if (unpacked_ > kMaxFileBytes) {
        fail(ErrorKind::InvalidInput, "it unpacks to more than the limit of {}",
             format_size(kMaxFileBytes));
      }
      bytes.append(chunk_, 0, size);
    }
    return bytes;
  }

 private:
  int require(int status) const {
    if (status >= ARCHIVE_WARN) return status;
    const char* cause = archive_error_string(archive_.get());
    fail(ErrorKind::InvalidInput, "it cannot be unpacked: {}", cause ? excerpt(cause) : "damaged");
  }

  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  std::string chunk_ = std::string(size_t{1} << 16, '\0');
  size_t members_ = 0;
  uint64_t unpacked_ = 0;
};

}  // namespace

std::string_view unpacked_name(std::string_view name) {
  const size_t dot = name.rfind('.');
  const bool packed =
      dot != name.npos && is_one_of(fold_case(name.substr(dot)), ".gz .bz2 .xz .zst");
  return packed ? name.substr(0, dot) : name;
}

std::string decompress(std::string_view bytes) {
  Unpacker unpacker(bytes, {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                            archive_read_support_filter_xz, archive_read_support_filter_zstd,
                            archive_read_support_format_raw, archive_read_support_format_empty});
  return unpacker.next() == nullptr ? "" : unpacker.content();
}

std::map<std::string, std::string> unzip(std::string_view bytes,
                                         const std::function<bool(std::string_view)>& wanted) {
  const Utf8Locale locale;
  Unpacker unpacker(bytes, {archive_read_support_format_zip_seekable});
  std::map<std::string, std::string> members;
  while (archive_entry* entry = unpacker.next()) {
    const char* name = archive_entry_pathname(entry);
    if (name != nullptr && wanted(name)) members[name] = unpacker.content();
  }
  return members;
}

}  // namespace kvgraft::knowledge::documents
