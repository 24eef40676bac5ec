#include "documents/load.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "documents/html.h"
#include "documents/office.h"
#include "documents/outline.h"
#include "documents/pdf.h"
#include "documents/tables.h"
#include "documents/unpack.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;
constexpr size_t kOpeningBytes = 64;
/// A longer line is data or minified code. HTML has no such limit.
constexpr size_t kMaxLineBytes = size_t{4} << 20;

/// Those from Pdf on are not text files.
enum class Format {
  Unnamed,
  Plain,
  Markdown,
  Csv,
  Code,
  Html,
  Pdf,
  Docx,
  Odt,
  Epub,
  Xlsx,
  Compressed
};

constexpr std::pair<Format, std::string_view> kExtensions[] = {
    {Format::Plain, ".txt .text .rst"},
    {Format::Markdown, ".md .markdown .mdx .rmd .qmd"},
    {Format::Csv, ".csv .tsv"},
    {Format::Html, ".html .htm .xhtml"},
    {Format::Pdf, ".pdf"},
    {Format::Docx, ".docx .docm .dotx"},
    {Format::Odt, ".odt .ott"},
    {Format::Epub, ".epub"},
    {Format::Xlsx, ".xlsx .xlsm"},
};

/// Markup and containers that we have no reader for. Many would pass for text.
constexpr std::string_view kUnreadExtensions =
    ".rtf .eml .emlx .mbox .msg .mht .mhtml .fb2 .fodt .fods .fodp .ps .eps .svg .ipynb .man .roff "
    ".doc .xls .ppt .pptx .ods .odp .pages .mobi .azw3 .chm .djvu .zip .tar .tgz .7z .rar";

/// The same where the name does not tell: RTF saved as .txt, and manual pages such as ls.1.
constexpr std::pair<std::string_view, std::string_view> kUnreadOpenings[] = {
    {"{\\rtf", "RTF"}, {"%!ps", "PostScript"}, {".\\\"", "roff"},  {"'\\\"", "roff"},
    {".th ", "roff"},  {".dd ", "roff"},       {".so man", "roff"}};

Format format_of(std::string_view name, std::string_view bytes) {
  if (bytes.starts_with("%PDF-")) return Format::Pdf;
  const std::string_view inner = unpacked_name(name);
  const std::string extension = fold_case(std::filesystem::path(inner).extension().native());
  if (is_one_of(extension, kUnreadExtensions)) {
    fail(ErrorKind::InvalidInput, "{} files are not read; save it as text, HTML, PDF or .docx",
         extension);
  }
  if (inner != name) return Format::Compressed;
  for (const auto& [format, extensions] : kExtensions) {
    if (is_one_of(extension, extensions)) return format;
  }
  return extension.empty() ? Format::Unnamed : Format::Code;
}

/// The format of a text file, once its text is known.
Format format_by_opening(Format named, std::string_view text) {
  const std::string opening = fold_case(trim(text).substr(0, kOpeningBytes));
  for (const auto& [start, markup] : kUnreadOpenings) {
    if (!opening.starts_with(start)) continue;
    fail(ErrorKind::InvalidInput, "it is {}, which is not read; convert it to text or HTML",
         markup);
  }
  if (named != Format::Unnamed) return named;
  if (opening.starts_with("<!doctype html") || opening.starts_with("<html")) return Format::Html;
  return opening.starts_with("#!") ? Format::Code : Format::Plain;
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
    if (format < Format::Pdf && looks_binary(head, encoding)) {
      fail(ErrorKind::InvalidInput, "it is a binary file, not a document");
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

Reading read_text_as(Format format, std::string text) {
  if (format == Format::Markdown) return read_markdown(std::move(text));
  if (format == Format::Plain) return read_plain(std::move(text));
  if (format != Format::Html) return {.text = std::move(text)};
  Layout layout(Layout::Unit::Line);
  lay_out_html(text, layout);
  return std::move(layout).finish();
}

/// Settles `format`, where only the text tells it.
Reading read_text_file(Format& format, std::string_view bytes, std::string encoding) {
  if (encoding.empty() && format == Format::Html) encoding = declared_encoding(bytes);
  if (encoding.empty()) encoding = guess_encoding(bytes);
  Screen(format, bytes, encoding).pass(bytes);
  std::string text = to_utf8(bytes, encoding);
  // ASCII is in many encodings at once, and the user need not wonder at the detector's choice.
  if (text == bytes) encoding = "UTF-8";
  unify_line_ends(text);
  // Ctrl-Z ends old DOS files. A zero byte would end the text early for C libraries.
  std::erase_if(text, [](char byte) { return byte == '\0' || byte == '\x1A'; });
  format = format_by_opening(format, text);
  Reading reading = read_text_as(format, std::move(text));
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
  Screen screen(format_of(path.native(), part), part, encoding);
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
  Format format = format_of(name, bytes);
  std::string unpacked;
  if (format == Format::Compressed) {
    bytes = unpacked = decompress(bytes);
    name = unpacked_name(name);
    format = format_of(name, bytes);
    if (format == Format::Compressed) fail(ErrorKind::InvalidInput, "it is compressed twice");
  }
  if (bytes.empty()) fail(ErrorKind::InvalidInput, "it is empty");

  Reading reading = format == Format::Pdf    ? read_pdf(bytes, cancel)
                    : format == Format::Docx ? read_docx(bytes)
                    : format == Format::Odt  ? read_odt(bytes)
                    : format == Format::Epub ? read_epub(bytes)
                    : format == Format::Xlsx ? read_workbook(bytes, cancel)
                                             : read_text_file(format, bytes, std::string(encoding));
  if (!has_words(reading.text)) fail(ErrorKind::InvalidInput, "it has no text");
  if (reading.title.empty()) reading.title = std::filesystem::path(name).filename();
  if (format != Format::Code && format != Format::Plain) {
    reading.tables = find_tables(name, reading.text);
  }
  return reading;
}

}  // namespace kvgraft::knowledge::documents
