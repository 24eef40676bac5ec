#pragma once

#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

/// The tables in the text of the document `name`, or in a passage of it, in order. In a CSV or TSV
/// file that is all of it, and elsewhere each run of lines with '|'. The header is the first row,
/// or all down to a row of dashes.
std::vector<Table> find_tables(std::string_view name, std::string_view text);

/// Each sheet of an .xlsx file is a table under its name.
Reading read_workbook(std::string_view bytes, const std::stop_token& cancel);

/// The table that goes on at `offset`, or null.
const Table* table_across(std::span<const Table> tables, size_t offset);

/// What text that begins at `offset` lacks of its table's header. Empty outside a table.
std::string_view header_before(std::string_view text, std::span<const Table> tables, size_t offset);

}  // namespace kvgraft::knowledge::documents
