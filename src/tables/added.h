#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "library/session.h"

/// The documents that are tables too, and so can be queried.
namespace kvgraft::knowledge::tables {

/// A step of the library's schema. `words` are those by which a question may name the table.
inline constexpr std::string_view kAddedTablesSchema = R"sql(
CREATE TABLE added_tables (
  entry INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
  path TEXT NOT NULL, words TEXT NOT NULL);
)sql";
inline constexpr std::string_view kAddedTableFiles = "SELECT path FROM added_tables";

struct AddedTable {
  std::string id;    ///< Of its document.
  std::string name;  ///< Likewise.
  std::filesystem::path path;
  std::string words;
};

/// Makes a document that has just been added a table too, if it is a CSV file or a workbook, and
/// not one of prose. An `upload` has no file, so its bytes are kept. Returns what to tell the user.
std::vector<std::string> add_table(Session& session, const Added& added, std::string_view encoding,
                                   const Upload* upload = nullptr);

/// Those whose files are still there.
std::vector<AddedTable> added_tables(Library& library);

}  // namespace kvgraft::knowledge::tables
