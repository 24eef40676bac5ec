#pragma once

#include <string>
#include <string_view>

#include "documents/layout.h"

namespace kvgraft::knowledge::documents {

/// Adds what a reader sees of a page, which is in UTF-8, to `layout`.
void lay_out_html(std::string_view html, Layout& layout);

/// The encoding that a page names in a <meta> tag, if it says more than a guess would.
std::string declared_encoding(std::string_view bytes);

}  // namespace kvgraft::knowledge::documents
