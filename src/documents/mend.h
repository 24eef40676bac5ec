#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::knowledge::documents {

struct Mended {
  std::string bytes;
  std::vector<std::string> parts;  ///< The names of its members, if it is a zip file.
  std::vector<std::string> texts;  ///< What a reader sees of it, so that a loss can be told.
  std::set<std::string> left_out;  ///< As "comments".
};

/// Rewrites what pandoc would drop or misread in a file of its `format` as plain text of the same
/// file. Throws InvalidInput.
Mended mend(std::string_view format, std::string_view bytes);

}  // namespace kvgraft::knowledge::documents
