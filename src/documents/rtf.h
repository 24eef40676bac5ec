#pragma once

#include <string>
#include <string_view>

namespace kvgraft::knowledge::documents {

/// The same document with its list numbers, headers, footers and symbols as plain text.
std::string mend_rtf(std::string_view rtf);

}  // namespace kvgraft::knowledge::documents
