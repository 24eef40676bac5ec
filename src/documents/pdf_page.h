#pragma once

#include <string>
#include <string_view>

namespace kvgraft::knowledge::documents {

/// The words and boxes of one page, as `pdftotext -bbox-layout` lists them, as HTML with paragraphs
/// and tables. Poppler's own text has a table column by column, and "1020" for "10-20" and "10²⁰".
std::string html_of_page(std::string_view boxes);

}  // namespace kvgraft::knowledge::documents
