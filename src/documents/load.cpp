#include "documents/load.h"

#include <algorithm>
#include <span>

#include "base/archive.h"
#include "base/error.h"
#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "documents/html.h"
#include "documents/outline.h"
#include "documents/pandoc.h"
#include "documents/pdf.h"
#include "documents/tables.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;
constexpr size_t kOpeningBytes = 64;
/// A longer line is data or minified code. HTML has no such limit.
constexpr size_t kMaxLineBytes = size_t{4} << 20;

/// The last four are not text files.
enum class Format {
  Unnamed,
  Plain,
  Markdown,
  Csv,
  Code,
  Html,
  Markup,
  Office,
  Pdf,
  Xlsx,
  Compressed
};

struct FileType {
  Format format;
  std::string_view names;
  std::string_view reader;  ///< pandoc's, for Markup and Office.
};

constexpr FileType kExtensions[] = {
    {Format::Plain, ".txt .text .rst"},
    {Format::Markdown, ".md .markdown .mdx .rmd .qmd"},
    {Format::Csv, ".csv .tsv"},
    {Format::Html, ".html .htm .xhtml"},
    {Format::Markup, ".ipynb", "ipynb"},
    {Format::Markup, ".man .roff", "man"},
    {Format::Office, ".docx .docm .dotx", "docx"},
    {Format::Office, ".odt .ott", "odt"},
    {Format::Office, ".pptx .pptm .ppsx", "pptx"},
    {Format::Office, ".epub", "epub"},
    {Format::Office, ".rtf", "rtf"},
    {Format::Pdf, ".pdf"},
    {Format::Xlsx, ".xlsx .xlsm"},
};

/// Markup and containers that we have no reader for. Many would pass for text.
constexpr std::string_view kUnreadExtensions =
    ".eml .emlx .mbox .msg .mht .mhtml .fb2 .fodt .fods .fodp .ps .eps .svg "
    ".doc .xls .ppt .ods .odp .pages .mobi .azw3 .chm .djvu .zip .tar .tgz .7z .rar";

FileType type_of(std::string_view name, std::string_view bytes) {
  if (bytes.starts_with("%PDF-")) return {Format::Pdf};
  if (bytes.starts_with("{\\rtf")) return {.format = Format::Office, .reader = "rtf"};
  const std::string_view inner = unpacked_name(name);
  const std::string extension = fold_case(std::filesystem::path(inner).extension().native());
  if (is_one_of(extension, kUnreadExtensions) || bytes.starts_with("%!PS")) {
    fail(ErrorKind::InvalidInput, "{} files are not read; save it as text, HTML, PDF or .docx",
         bytes.starts_with("%!PS") ? "PostScript" : extension);
  }
  if (inner != name) return {Format::Compressed};
  for (const FileType& type : kExtensions) {
    if (is_one_of(extension, type.names)) return type;
  }
  return {extension.empty() ? Format::Unnamed : Format::Code};
}

/// The type of a text file whose name does not tell, such as the manual page ls.1.
FileType type_by_opening(const FileType& named, std::string_view text) {
  const std::string opening = fold_case(trim(text).substr(0, kOpeningBytes));
  if (is_one_of(opening.substr(0, 3), R"(.\" '\")") || opening.starts_with(".th ") ||
      opening.starts_with(".dd "))
    return {.format = Format::Markup,
            .reader = text.find(".Sh NAME") != text.npos ? "mdoc" : "man"};
  if (named.format != Format::Unnamed) return named;
  if (opening.starts_with("<!doctype html") || opening.starts_with("<html")) return {Format::Html};
  return {opening.starts_with("#!") ? Format::Code : Format::Plain};
}

void check_size(uint64_t bytes) {
  if (bytes <= kMaxFileBytes) return;
  fail(ErrorKind::InvalidInput, "it has {}, over the limit of {} for a file", format_size(bytes),
       format_size(kMaxFileBytes));
}

/// Refuses a text file that is no document, from its bytes as they arrive.
class Screen {
 public:
  Screen(Format format, std::string_view head, std::string_view encoding) : format_(format) {
    if (format < Format::Office && looks_binary(head, encoding)) {
      fail(ErrorKind::InvalidInput,
           "it is a binary file, or else text whose encoding --encoding must name");
    }
  }

  void pass(std::string_view bytes) {
    if (format_ >= Format::Html) return;
    for (const char byte : bytes) {
      line_bytes_ = byte == '\n' || byte == '\r' ? 0 : line_bytes_ + 1;
      if (line_bytes_ <= kMaxLineBytes) continue;
      fail(ErrorKind::InvalidInput, "it has a line that is longer than the limit of {}",
           format_size(kMaxLineBytes));
    }
  }

 private:
  Format format_;
  size_t line_bytes_ = 0;
};

/// Settles `type`, where only the text tells it.
Reading read_text_file(FileType& type, std::string_view bytes, std::string encoding,
                       const std::stop_token& cancel) {
  if (encoding.empty() && type.format == Format::Html) encoding = declared_encoding(bytes);
  if (encoding.empty()) encoding = guess_encoding(bytes);
  Screen(type.format, bytes, encoding).pass(bytes);
  std::string text = to_utf8(bytes, encoding);
  // ASCII is in many encodings at once, and the user need not wonder at the detector's choice.
  if (text == bytes) encoding = "UTF-8";
  unify_line_ends(text);
  // Ctrl-Z ends old DOS files. A zero byte would end the text early for C libraries.
  std::erase_if(text, [](char byte) { return byte == '\0' || byte == '\x1A'; });
  const size_t damage = is_utf8(bytes) ? text.npos : text.find("\uFFFD");
  const ptrdiff_t lines_before = std::ranges::count(std::string_view(text).substr(0, damage), '\n');
  type = type_by_opening(type, text);
  Reading reading = type.format == Format::Markdown ? read_markdown(std::move(text))
                    : type.format == Format::Plain  ? read_plain(std::move(text))
                    : type.format == Format::Html   ? read_html(text, Layout::Unit::Line)
                    : type.format == Format::Markup ? read_with_pandoc(type.reader, text, cancel)
                                                    : Reading{.text = std::move(text)};
  if (damage != std::string::npos) {
    reading.unread =
        fmt::format("line {} has a byte that is not {}, and stands as \uFFFD (see --encoding)",
                    lines_before + 1, encoding);
  }
  reading.encoding = std::move(encoding);
  return reading;
}

}  // namespace

std::string load_document(const std::filesystem::path& path, std::string_view encoding) {
  File file = File::open(path);
  check_size(file.size());
  if (file.size() < kChunkBytes) return read_file(path, kMaxFileBytes);
  std::string chunk(kChunkBytes, '\0');
  const auto next = [&] {
    return std::string_view(chunk).substr(0, file.read(std::as_writable_bytes(std::span(chunk))));
  };

  std::string_view part = next();
  Screen screen(type_of(path.native(), part).format, part, encoding);
  std::string bytes;
  for (; !part.empty(); part = next()) {
    screen.pass(part);
    check_size(bytes.size() + part.size());
    bytes += part;
  }
  return bytes;
}

Reading read_document(std::string_view name, std::string_view bytes, std::string_view encoding,
                      const std::stop_token& cancel) {
  check_size(bytes.size());
  FileType type = type_of(name, bytes);
  std::string unpacked;
  if (type.format == Format::Compressed) {
    bytes = unpacked = decompress(bytes, kMaxFileBytes);
    name = unpacked_name(name);
    type = type_of(name, bytes);
    if (type.format == Format::Compressed) fail(ErrorKind::InvalidInput, "it is compressed twice");
  }
  if (bytes.empty()) fail(ErrorKind::InvalidInput, "it is empty");

  Reading reading = type.format == Format::Pdf    ? read_pdf(bytes, cancel)
                    : type.format == Format::Xlsx ? read_workbook(bytes, cancel)
                    : type.format == Format::Office
                        ? read_with_pandoc(type.reader, bytes, cancel)
                        : read_text_file(type, bytes, std::string(encoding), cancel);
  if (!has_words(reading.text)) fail(ErrorKind::InvalidInput, "it has no text");
  if (reading.title.empty()) reading.title = std::filesystem::path(name).filename();
  if (type.format != Format::Code && type.format != Format::Plain) {
    reading.tables = find_tables(name, reading.text);
  }
  return reading;
}

}  // namespace kvgraft::knowledge::documents
