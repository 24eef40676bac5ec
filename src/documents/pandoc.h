#pragma once

#include <stop_token>
#include <string_view>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

/// `format` is pandoc's name for it. Those that are text files must be in UTF-8, but for RTF.
Reading read_with_pandoc(std::string_view format, std::string_view bytes,
                         const std::stop_token& cancel);

}  // namespace kvgraft::knowledge::documents
