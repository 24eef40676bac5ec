// The text of a PDF, from poppler's tools. They run as children with limits, so that a file which
// crashes poppler or unpacks without end costs only itself.

#include "documents/pdf.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>

#include "base/cancel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "base/programs.h"
#include "base/size.h"
#include "base/temp_dir.h"
#include "base/text.h"
#include "documents/outline.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr int kMaxMemoryMib = 1024;
constexpr int kBaseCpuSeconds = 20;
constexpr int kCpuSecondsPerMib = 2;
constexpr int kFirstSignalStatus = 128;
constexpr int kMaxExitTicks = 400;

/// A scanner may stamp a page with this much text, or with a page number.
constexpr size_t kStampBytes = 100;
/// Pixels on the shorter side of an image that could be a whole page.
constexpr int kScanPixels = 500;

class Poppler {
 public:
  Poppler(std::string_view bytes, const std::stop_token& cancel) : bytes_(bytes), cancel_(cancel) {
    File::create(file_).write(bytes_of(bytes));
  }

  /// Every page is followed by a form feed.
  std::string text() const { return run("pdftotext", {"-enc", "UTF-8", file_, "-"}); }

  std::set<size_t> pages_with_large_images() const {
    std::set<size_t> pages;
    const std::string table = run("pdfimages", {"-list", file_});
    for (const std::string_view row : split_lines(table)) {
      std::istringstream fields{std::string(row)};
      size_t page = 0;
      std::string number;
      std::string type;
      int width = 0;
      int height = 0;
      fields >> page >> number >> type >> width >> height;
      if (fields && std::min(width, height) >= kScanPixels) pages.insert(page);
    }
    return pages;
  }

 private:
  std::string run(std::string_view tool, std::initializer_list<std::string> arguments) const {
    const auto program = find_program(tool);
    if (!program) fail(ErrorKind::Unavailable, "reading a PDF needs poppler's {}", tool);
    const size_t seconds = kBaseCpuSeconds + kCpuSecondsPerMib * (bytes_.size() >> 20);
    std::vector<std::string> command = {
        "/bin/sh", "-c",
        fmt::format(R"(ulimit -c 0; ulimit -v {}; ulimit -t {}; exec "$0" "$@" 2>/dev/null)",
                    kMaxMemoryMib << 10, seconds),
        *program};
    command.insert(command.end(), arguments);

    Process process(command, {});
    const auto keep_waiting = [this] { return !cancel_.stop_requested(); };
    std::string output;
    while (const auto line = process.read_line(keep_waiting)) {
      output.append(*line).push_back('\n');
      if (output.size() <= kMaxFileBytes) continue;
      fail(ErrorKind::InvalidInput, "its text is over the limit of {}", format_size(kMaxFileBytes));
    }
    // Reading also ends at an endless line, and the tool would then wait for us for ever.
    int ticks = 0;
    const auto status = process.wait([&] { return keep_waiting() && ++ticks < kMaxExitTicks; });
    throw_if_cancelled(cancel_);
    if (status == 0) return output;
    if (!status || status > kFirstSignalStatus) {
      fail(ErrorKind::InvalidInput, "poppler could not read it within {} MiB and {} s of CPU time",
           kMaxMemoryMib, seconds);
    }
    const bool encrypted = bytes_.find("/Encrypt") != std::string_view::npos;
    fail(ErrorKind::InvalidInput, "it {}", encrypted ? "needs a password" : "is not a valid PDF");
  }

  std::string_view bytes_;
  std::stop_token cancel_;
  TempDir folder_;
  std::filesystem::path file_ = folder_.path() / "document.pdf";
};

/// As "page 3", or "pages 1-4, 9".
std::string name_pages(const std::vector<size_t>& pages) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < pages.size(); first = ++last) {
    while (last + 1 < pages.size() && pages[last + 1] == pages[last] + 1) ++last;
    runs.push_back(first == last ? fmt::format("{}", pages[first])
                                 : fmt::format("{}-{}", pages[first], pages[last]));
  }
  return fmt::format("page{} {}", pages.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

}  // namespace

Reading read_pdf(std::string_view bytes, const std::stop_token& cancel) {
  const Poppler poppler(bytes, cancel);
  Reading reading{.text = repair_utf8(poppler.text())};

  std::optional<std::set<size_t>> pictured;
  std::vector<size_t> unread;
  for (size_t begin = 0, end = 0; (end = reading.text.find('\f', begin)) != std::string::npos;
       begin = end + 1) {
    reading.text[end] = '\n';
    reading.pages.push_back(begin);
    const std::string_view page = trim(std::string_view(reading.text).substr(begin, end - begin));
    const size_t number = reading.pages.size();
    if (!has_words(page)) {
      unread.push_back(number);
    } else if (page.size() < kStampBytes) {
      if (!pictured) pictured = poppler.pages_with_large_images();
      if (pictured->contains(number)) unread.push_back(number);
    }
  }

  if (!unread.empty()) {
    reading.unread = fmt::format("no text to read on {}: scanned or blank (a scan needs OCR first)",
                                 name_pages(unread));
    if (!has_words(reading.text)) fail(ErrorKind::InvalidInput, "{}", reading.unread);
  }
  reading.title = title_line(reading.text);
  return reading;
}

}  // namespace kvgraft::knowledge::documents
