#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

struct Table {
  std::string name;
  std::vector<std::string> columns;
  Rows rows;  ///< A row may be shorter than `columns`.
};

/// The tables of a CSV, TSV, JSON or JSON Lines file. Throws InvalidInput.
std::vector<Table> tables_in(const std::filesystem::path& path);

/// Whether a column of numbers would keep all that the cell says. "007" is a code.
bool is_numeric(const Cell& cell);

}  // namespace kvgraft::knowledge
