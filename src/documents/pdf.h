#pragma once

#include <stop_token>
#include <string_view>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

Reading read_pdf(std::string_view bytes, const std::stop_token& cancel);

}  // namespace kvgraft::knowledge::documents
