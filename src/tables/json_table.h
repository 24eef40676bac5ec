#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// Whether the text opens as JSON does, and not merely with a bracket.
bool opens_as_json(std::string_view text);

/// A list of records or JSON Lines is one grid called `name`, and an object of lists has one for
/// each list. The first row of each holds the keys. Throws InvalidInput.
std::vector<Grid> read_json_tables(std::string_view text, const std::string& name);

}  // namespace kvgraft::knowledge::tables
