#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// A cell that is a number, as "(€1.200,50)" or "12 kg" is. What one cell leaves open, its column
/// has to settle.
struct Amount {
  double value = 0;
  std::optional<int64_t> whole;  ///< If it is written without a fraction.
  size_t decimals = 0;
  char decimal_mark = 0;  ///< '.' or ',' if its spelling shows which one the writer uses.
  /// The mark in "1,200" or "1.200", which `value` takes to part thousands.
  char unclear_mark = 0;
  std::string unit;        ///< A currency, "%" or a unit, as it is written.
  bool is_plain = true;    ///< SQL would read its text as this number.
  bool is_padded = false;  ///< It has a leading zero, as "007".

  /// Where `mark` is the decimal mark.
  double value_with(char mark) const { return unclear_mark == mark ? value / 1000 : value; }
};

/// Nothing for what only looks like a number: "31E659", a telephone number, an IP address, or more
/// digits than a number can hold.
std::optional<Amount> read_amount(Grid::Field field);

/// Whether it is an amount but for a scale or a hedge, as "$1.2M" and "<5" are.
bool is_nearly_an_amount(std::string_view text);

/// Whether this is "%", a currency or a unit.
bool is_a_unit(std::string_view text);

/// `text` with the ASCII form of each digit, sign, mark and space that has one.
std::string with_ascii_figures(std::string_view text);

bool is_ascii(std::string_view text);

}  // namespace kvgraft::knowledge::tables
