#pragma once

#include <span>
#include <string>
#include <string_view>

#include "kvgraft/knowledge.h"

/// The result of a query as text.
namespace kvgraft::knowledge {

/// One row a line, with commas between its cells. Answers are stored and compared in this form.
std::string text_of(const Rows& rows);

/// In aligned columns under their names, for a terminal.
std::string table_of(std::span<const std::string> names, const Rows& rows);

/// As RFC 4180 has it, but that lines end in "\n". A text that a spreadsheet would run as a formula
/// has an apostrophe before it.
std::string csv_of(std::span<const std::string> names, const Rows& rows);

/// Whether `rows` are the answer that a task expects. A list may have commas or lines between its
/// items, which may be in any order.
bool same_rows(std::string_view expected, const Rows& rows);

}  // namespace kvgraft::knowledge
