#pragma once

#include <filesystem>
#include <memory>

#include "sandbox/sandbox.h"
#include "tables/backend.h"
#include "tables/connection.h"

namespace kvgraft::knowledge::tables {

/// Opens a SQLite file where it is. Null if it is another kind of file. Throws InvalidInput if it
/// is locked, damaged or empty.
std::unique_ptr<Backend> open_sqlite(const std::filesystem::path& file, const Limits& limits);

std::unique_ptr<Backend> sqlite_backend(Connection connection, const Limits& limits);

}  // namespace kvgraft::knowledge::tables
