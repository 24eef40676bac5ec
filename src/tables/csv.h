#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::knowledge::csv {

inline constexpr std::array kDelimiters = {',', ';', '\t', '|'};

struct Row {
  std::vector<std::string> cells;
  size_t end = 0;         ///< Of its last line.
  bool unclosed = false;  ///< A quote is opened and never closed.
};

/// The row that starts at `at`, in text whose lines end in "\n".
Row read_row(std::string_view text, size_t at, char delimiter);

}  // namespace kvgraft::knowledge::csv
