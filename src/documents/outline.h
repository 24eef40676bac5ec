#pragma once

#include <string>
#include <string_view>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

Reading read_plain(std::string text);
Reading read_markdown(std::string text);

/// The first line of `text`, if it is short enough for a title.
std::string title_line(std::string_view text);

}  // namespace kvgraft::knowledge::documents
