#pragma once

#include <cstddef>
#include <set>
#include <string>

#include "tables/data_rows.h"
#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// What the cells of one column spell. The count ends early if most of them are words.
struct Survey {
  Survey(const Grid& grid, const DataRows& data, size_t column);

  size_t column = 0;
  Tally missing;
  Tally formulas;
  Tally words;  ///< All that is none of the others.
  Tally truths;
  bool has_sure_truths = false;  ///< "NO" alone may be Norway.

  Tally numbers;
  Tally points;           ///< Numbers that show a decimal point, or commas between thousands.
  Tally commas;           ///< The reverse.
  Tally unclear_numbers;  ///< As "1,200".
  bool has_unclear_points = false;
  bool has_unclear_commas = false;
  bool has_unclear_zero = false;  ///< One of those ends in 0.
  bool has_bare_wholes = false;   ///< As "950".
  bool has_fractions = false;
  bool has_trailing_zero = false;  ///< As "2.50".
  bool has_uneven_decimals = false;
  bool has_percent_format = false;
  bool is_plain = true;  ///< As in Amount.
  Tally padded;
  std::string unit;  ///< The first.
  Tally in_unit;
  Tally in_other_units;
  Tally without_unit;  ///< But for zeros.

  Tally dates;
  Tally times;
  Tally day_first;
  Tally month_first;
  Tally unclear_dates;
  std::set<int> short_years;  ///< Those written with two digits.
  std::set<int> their_days;
  bool is_iso = true;

  /// Those that are neither empty nor missing.
  size_t values() const {
    return formulas.count() + words.count() + truths.count() + numbers.count() + dates.count() +
           times.count();
  }
};

}  // namespace kvgraft::knowledge::tables
