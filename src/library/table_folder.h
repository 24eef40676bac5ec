#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "library/library.h"

/// What lies in `Library::table_folder`: typed copies of the files that entries read as tables, and
/// the tables that were uploaded. None of it is exported or synced.
namespace kvgraft::knowledge {

/// How the names of all that is derived from `file` begin.
std::string stem_of_copy(const std::filesystem::path& file);

/// Those files of the folder that can be made again.
std::vector<std::filesystem::path> copy_files(const std::filesystem::path& folder);

/// Where the upload lies that became the entry with this key.
std::filesystem::path upload_folder(const Library& library, std::string_view key);

/// Erases what no entry reads any more.
void drop_unread_tables(Library& library);

}  // namespace kvgraft::knowledge
