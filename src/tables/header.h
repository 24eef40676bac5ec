#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// A header is looked for in this many rows.
inline constexpr size_t kOpeningRows = 64;

struct Header {
  std::optional<size_t> row;  ///< Nothing if the data comes without one.
  size_t body = 0;            ///< The first row after it. Those above either are a title.
  bool is_sure = false;       ///< It has a word above a column of numbers or dates.
};

/// The first row that names the columns.
Header find_header(const Grid& grid);

/// Tells a header by its names, where these are known: how many of them a row has, or 0 if it lacks
/// one that is needed.
using Naming = std::function<size_t(const Grid&, size_t row)>;

/// The first row with several known names, or else with one.
std::optional<size_t> find_header(const Grid& grid, const Naming& known_names);

/// Whether the row gives the units of the numbers below it, as "[kg]" does.
bool is_a_row_of_units(const Grid& grid, size_t row);

}  // namespace kvgraft::knowledge::tables
