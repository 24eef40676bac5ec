#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// Which rows of a grid are data, and what its columns are called.
struct DataRows {
  struct Heading {
    size_t column = 0;
    std::string name;  ///< Never empty, and never that of another.
  };

  std::vector<Heading> headings;
  std::vector<uint32_t> rows;
  std::vector<std::string> notes;  ///< On each kind of row that is left out, or looks odd.
};

/// Leaves out titles, repeated headers, units, totals and footnotes. Throws InvalidInput, naming
/// the line, if a row's cells cannot be told to their columns.
DataRows find_data_rows(const Grid& grid);

/// Counts the rows or cells that one note is about, and names the first few.
class Tally {
 public:
  void add(const Grid& grid, size_t row, size_t column = SIZE_MAX);

  size_t count() const { return count_; }
  /// As `line 4 ("N/A"), line 9 ("-") and 2 more`.
  std::string places() const;

 private:
  size_t count_ = 0;
  std::string places_;
};

}  // namespace kvgraft::knowledge::tables
