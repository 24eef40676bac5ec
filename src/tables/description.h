#pragma once

#include <span>
#include <string>
#include <vector>

#include "tables/backend.h"
#include "tables/typing.h"

/// Tables in words.
namespace kvgraft::knowledge::tables {

/// For a person: what each column was taken for, and all that was left out or is unclear.
std::vector<std::string> report_on(std::span<const TypedTable> tables);

/// For a model: one table a line, with its columns.
std::string schema_of(std::span<const Backend::Listed> columns, Dialect dialect);

/// For a model: how the columns of text spell their values.
std::string samples_of(std::span<const TypedTable> tables);

/// For a model that has no others to go by: questions on the first tables, each with its query.
std::vector<Task> starter_queries(std::span<const TypedTable> tables);

}  // namespace kvgraft::knowledge::tables
