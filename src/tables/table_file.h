#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// The grids of a CSV, TSV, JSON or JSON Lines file or of a workbook: at least one. A grid that has
/// no name in the file is called `name`. An empty `encoding` is guessed. Throws InvalidInput.
std::vector<Grid> read_grids(std::string bytes, const std::string& name,
                             std::string_view encoding = {}, const std::stop_token& cancel = {});

/// A cell as its sheet shows it, near enough: 0.05 is "5%" if it has that format.
std::string shown_text(Grid::Field field);

/// A workbook as a document.
struct Sheets {
  std::string markdown;      ///< Each sheet is a table under its name.
  std::vector<size_t> rows;  ///< For each line, the row of its sheet.
};
Sheets sheets_of(std::string_view workbook, const std::stop_token& cancel);

}  // namespace kvgraft::knowledge::tables
