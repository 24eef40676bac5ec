#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tables/backend.h"
#include "tables/typing.h"

namespace kvgraft::knowledge::tables {

/// SQLite answers any query, and takes a word for 0 and an unknown "name" for a string. This makes
/// a query on the typed `columns` that it reads either right or an error:
///
/// - A text that is compared with numbers, truths or dates is read as their cells were.
/// - Figures are cast where they are used as numbers.
/// - Double quotes make a name, except around what a column is said to equal.
///
/// Throws InvalidInput, naming the cell at fault, if a column cannot be used as the query does.
std::string adapted(std::string_view sql, const Bindings& values,
                    std::span<const TypedColumn* const> columns);

}  // namespace kvgraft::knowledge::tables
