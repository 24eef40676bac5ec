// pandoc turns an office file into HTML, which is then read like any other page.

#include "documents/pandoc.h"

#include <fmt/ranges.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/temp_dir.h"
#include "base/text.h"
#include "base/tool.h"
#include "documents/html.h"
#include "documents/mend.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// pandoc takes the opening paragraphs out of the body of a Word file.
constexpr std::string_view kPageTemplate =
    "$if(title)$<title>$pagetitle$</title>$endif$"
    "$if(docx)$<p>$subtitle$<p>$author[, ]$<p>$date$<div>$abstract$</div>$endif$$body$";

/// What has no text to read, by a piece of the name of its part.
constexpr std::pair<std::string_view, std::string_view> kUnreadParts[] = {
    {"/charts/chart", "charts"},
    {"/embeddings/ole", "embedded files"},
    {"/afchunk", "embedded pages"}};

/// The start of the first of `texts` that `read` lacks.
std::string first_lost(std::span<const std::string> texts, std::string_view read) {
  size_t at = 0;
  for (const std::string& text : texts) {
    for (const std::string_view word : split_words(text)) {
      // Most words follow the last one.
      at = read.find(word, at);
      if (at == read.npos) at = read.find(word);
      if (at == read.npos) return excerpt(text);
    }
  }
  return "";
}

}  // namespace

Reading read_with_pandoc(std::string_view format, std::string_view bytes,
                         const std::stop_token& cancel) {
  Mended mended = mend(format, bytes);
  const TempDir folder;
  File::create(folder / "page.html").write(bytes_of(kPageTemplate));
  const auto [ok, html] = run_tool(
      environment("KVGRAFT_PANDOC").value_or("pandoc"),
      {"--sandbox", fmt::format("--from={}{}", format, format == "epub" ? "+raw_html" : ""),
       "--to=html", "--wrap=none", "--mathjax", "--variable", std::string(format), "--template",
       folder / "page.html", "{}"},
      mended.bytes, cancel);
  if (!ok)
    fail(ErrorKind::InvalidInput, "it is damaged, or no {} file (pandoc: {})", format,
         excerpt(html, 200));

  Reading reading = read_html(html, Layout::Unit::Paragraph);
  if (format == "pptx") {
    reading.unit = "slide";
    for (const Heading& heading : reading.headings) reading.pages.push_back(heading.begin);
  }
  if (html.find("<img ") != html.npos) mended.left_out.emplace("pictures");
  for (const std::string& part : mended.parts) {
    for (const auto& [piece, what] : kUnreadParts) {
      if (part.find(piece) != part.npos) mended.left_out.emplace(what);
    }
  }
  if (const std::string lost = first_lost(mended.texts, reading.text + reading.title);
      !lost.empty())
    mended.left_out.insert(fmt::format("some text, such as \"{}\"", lost));
  if (!mended.left_out.empty())
    reading.unread = fmt::format("left out: {}", fmt::join(mended.left_out, ", "));
  return reading;
}

}  // namespace kvgraft::knowledge::documents
