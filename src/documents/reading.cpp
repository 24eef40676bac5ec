#include "documents/reading.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = size_t{1} << 20;
constexpr size_t kHeadBytes = 8192;

enum class Format { Plain, Markdown, Code, Html, Pdf };

Format format_of(std::string_view name, std::string_view bytes) {
  const std::string extension = fold_case(fs::path(name).extension().string());
  if (bytes.starts_with("%PDF-") || extension == ".pdf") return Format::Pdf;
  if (is_one_of(extension, ".html .htm .xhtml")) return Format::Html;
  if (is_one_of(extension, ".md .markdown .mdx .rmd .qmd")) return Format::Markdown;
  if (is_one_of(extension, ".txt .text .rst")) return Format::Plain;
  if (!extension.empty()) return Format::Code;
  const std::string head = fold_case(trim(decode_text(bytes.substr(0, kHeadBytes))));
  if (head.starts_with("<!doctype html") || head.starts_with("<html")) return Format::Html;
  return head.starts_with("#!") ? Format::Code : Format::Plain;
}

void check_size(uint64_t bytes) {
  if (bytes <= kMaxFileBytes) return;
  fail(ErrorKind::InvalidInput, "it has {}, over the limit of {} for a file", format_size(bytes),
       format_size(kMaxFileBytes));
}

/// Refuses what is no document, from its bytes as they arrive.
class Screen {
 public:
  Screen(std::string_view name, std::string_view head) : format_(format_of(name, head)) {
    if (format_ != Format::Pdf && looks_binary(head)) {
      fail(ErrorKind::InvalidInput, "it is a binary file, not text, HTML or PDF");
    }
  }

  Format format() const { return format_; }

  void pass(std::string_view bytes) {
    if (format_ == Format::Pdf || format_ == Format::Html) return;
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

/// The encoding that a page names in a <meta> tag. An editor that saves a page as UTF-8 leaves the
/// tag as it was, and one that saves it otherwise leaves "utf-8", so neither counts.
std::string declared_encoding(std::string_view html) {
  constexpr std::string_view kKey = "charset=";
  if (is_utf8(html)) return "";
  const std::string head = fold_case(html.substr(0, kHeadBytes));
  const size_t key = head.find(kKey);
  const size_t begin = key == head.npos ? key : head.find_first_not_of("\"' ", key + kKey.size());
  if (begin == head.npos) return "";
  const std::string name = head.substr(begin, head.find_first_of("\"' ;/>", begin) - begin);
  return name.starts_with("utf") || is_one_of(name, "ascii iso-8859-1 latin1 us-ascii") ? "" : name;
}

Reading read_as(Format format, std::string_view bytes, const std::stop_token& cancel) {
  if (format == Format::Pdf) return read_pdf(bytes, cancel);
  std::string text = decode_text(bytes, format == Format::Html ? declared_encoding(bytes) : "");
  // Ctrl-Z ends old DOS files. A zero byte would end the text early for C libraries.
  std::erase_if(text, [](char byte) { return byte == '\0' || byte == '\x1A'; });
  if (format == Format::Html) return read_html(text);
  if (format == Format::Markdown) return read_markdown(std::move(text));
  if (format == Format::Plain) return read_plain(std::move(text));
  return {.text = std::move(text)};
}

}  // namespace

std::string load_document(const fs::path& path) {
  File file = File::open(path);
  check_size(file.size());
  std::string chunk(std::clamp<uint64_t>(file.size(), kHeadBytes, kChunkBytes), '\0');
  const auto next = [&] {
    return std::string_view(chunk).substr(0, file.read(std::as_writable_bytes(std::span(chunk))));
  };

  std::string_view part = next();
  Screen screen(path.native(), part);
  std::string bytes;
  for (; !part.empty(); part = next()) {
    screen.pass(part);
    check_size(bytes.size() + part.size());
    bytes += part;
  }
  return bytes;
}

Reading read_document(std::string_view name, std::string_view bytes,
                      const std::stop_token& cancel) {
  if (bytes.empty()) fail(ErrorKind::InvalidInput, "it is empty");
  check_size(bytes.size());
  Screen screen(name, bytes);
  screen.pass(bytes);
  Reading reading = read_as(screen.format(), bytes, cancel);
  if (!has_words(reading.text)) fail(ErrorKind::InvalidInput, "it has no text");
  if (reading.title.empty()) reading.title = fs::path(name).filename();
  return reading;
}

}  // namespace kvgraft::knowledge::documents
