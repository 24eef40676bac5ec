#pragma once

#include <stop_token>
#include <string_view>
#include <vector>

#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// Whether the bytes are those of some spreadsheet program's file, which `read_workbook` then reads
/// or refuses by name.
bool looks_like_a_workbook(std::string_view bytes);

/// A grid for each sheet of an .xlsx file that has any cells. A date is written as ISO writes it, a
/// formula as the result that was saved with it, and a merged text in each row that it spans.
/// Throws InvalidInput.
std::vector<Grid> read_workbook(std::string_view bytes, const std::stop_token& cancel = {});

}  // namespace kvgraft::knowledge::tables
