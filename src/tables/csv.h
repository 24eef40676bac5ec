#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/edits.h"
#include "tables/grid.h"
#include "tables/header.h"

/// Delimited text, whose lines end in "\n".
namespace kvgraft::knowledge::tables {

/// It finds the delimiter by `known_names` if they are given, and else by the rows' shape.
Grid read_csv(std::string text, const Naming& known_names = nullptr);

/// The lines of the header, if there is one. Only the start of `text` is read.
std::optional<Span> find_csv_header(std::string_view text);

}  // namespace kvgraft::knowledge::tables
