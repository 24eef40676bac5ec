#include "documents/pdf.h"

#include <fmt/ranges.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "base/tool.h"
#include "documents/html.h"
#include "documents/outline.h"
#include "documents/pdf_page.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// A scanner may stamp a page with this much text, or with a page number.
constexpr size_t kStampBytes = 100;
/// Pixels on the shorter side of an image that could be a whole page.
constexpr int kScanPixels = 500;

/// `table` is from `pdfimages -list`.
std::set<size_t> pages_with_large_images(std::string_view table) {
  std::set<size_t> pages;
  for (const std::string_view row : split_lines(table)) {
    std::istringstream fields{std::string(row)};
    size_t page = 0;
    std::string skipped;
    int width = 0;
    int height = 0;
    fields >> page >> skipped >> skipped >> width >> height;
    if (fields && std::min(width, height) >= kScanPixels) pages.insert(page);
  }
  return pages;
}

bool runs_right_to_left(std::string_view text) {
  size_t letters = 0;
  for (size_t at = 0; at < text.size();) {
    const UCharDirection way = u_charDirection(static_cast<UChar32>(next_character(text, at)));
    letters += way == U_RIGHT_TO_LEFT || way == U_RIGHT_TO_LEFT_ARABIC;
  }
  return 20 * letters > text.size();
}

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
  const auto poppler = [&](std::string_view tool, std::vector<std::string> arguments) {
    const auto [ok, output] = run_tool(tool, std::move(arguments), bytes, cancel);
    if (ok) return repair_utf8(output);
    const bool encrypted = bytes.find("/Encrypt") != std::string_view::npos;
    fail(ErrorKind::InvalidInput, "it {}", encrypted ? "needs a password" : "is not a valid PDF");
  };
  const std::string boxes = poppler("pdftotext", {"-bbox-layout", "{}", "-"});

  Reading reading{.unit = "page"};
  std::optional<std::set<size_t>> pictured;
  std::vector<size_t> unread;
  for (size_t begin = 0, end = 0; (end = boxes.find("</page>", begin)) != std::string::npos;
       begin = end + 1) {
    reading.pages.push_back(reading.text.size());
    const size_t number = reading.pages.size();
    std::string page = read_html(html_of_page(std::string_view(boxes).substr(begin, end - begin)),
                                 Layout::Unit::Paragraph)
                           .text;
    // The boxes have such a script's letters from the left.
    if (const std::string own = std::to_string(number); runs_right_to_left(page))
      page = trim(poppler("pdftotext", {"-layout", "-f", own, "-l", own, "{}", "-"}));
    if (!has_words(page)) {
      unread.push_back(number);
    } else if (page.size() < kStampBytes) {
      if (!pictured) pictured = pages_with_large_images(poppler("pdfimages", {"-list", "{}"}));
      if (pictured->contains(number)) unread.push_back(number);
    }
    reading.text += page + "\n\n";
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
