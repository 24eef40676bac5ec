#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "kvgraft/knowledge.h"

struct sqlite3;
struct sqlite3_stmt;

/// SQLite for other people's data, which base/sqlite.h would refuse as foreign.
namespace kvgraft::knowledge::tables {

using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;
using Prepared = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

/// It knows the collations "caseless" and "figures".
Connection connect(const std::string& uri, bool may_write);

/// Throws SQLite's message unless `holds`: as Io if the disk failed, and else as InvalidInput.
void require(sqlite3* connection, bool holds);

Prepared prepare(sqlite3* connection, std::string_view sql);
/// `cell` must outlive the next step.
void bind_cell(sqlite3_stmt* statement, int index, const Cell& cell);
Cell cell_at(sqlite3_stmt* statement, int column);

}  // namespace kvgraft::knowledge::tables
