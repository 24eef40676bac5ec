#pragma once

#include <string>
#include <string_view>

#include "documents/layout.h"

namespace kvgraft::knowledge::documents {

/// What a reader sees of a page, which is in UTF-8.
Reading read_html(std::string_view html, Layout::Unit unit);

/// The encoding that a page names in a <meta> tag, if it says more than a guess would.
std::string declared_encoding(std::string_view bytes);

}  // namespace kvgraft::knowledge::documents
