#include "tables/header.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "tables/amounts.h"
#include "tables/cells.h"

namespace kvgraft::knowledge::tables {
namespace {

enum class Look { Nothing, Word, Year, Number, Date };

Look look_of(const Grid& grid, size_t row, size_t column) {
  const std::string_view text = grid.text(row, column);
  if (is_missing(text)) return Look::Nothing;
  if (const std::optional<Amount> amount = read_amount(grid.at(row, column))) {
    const bool is_a_year = text.size() == 4 && amount->value >= 1900 && amount->value <= 2100;
    return is_a_year ? Look::Year : Look::Number;
  }
  return read_moment(text) ? Look::Date : Look::Word;
}

/// What most of the next cells of a column are.
Look look_below(const Grid& grid, size_t row, size_t column) {
  constexpr size_t kRowsBelow = 16;
  std::array<size_t, 5> counts{};
  for (size_t below = row + 1; below < std::min(grid.size(), row + 1 + kRowsBelow); ++below)
    ++counts.at(static_cast<size_t>(look_of(grid, below, column)));
  counts[0] = 0;
  const auto most = std::ranges::max_element(counts | std::views::reverse);
  return *most == 0 ? Look::Nothing : static_cast<Look>(most.base() - counts.begin() - 1);
}

auto columns_of(const Grid& grid, size_t row) {
  return std::views::iota(size_t{0}, std::min(grid.width(row), kMaxColumns));
}

class HeaderSearch {
 public:
  explicit HeaderSearch(const Grid& grid) : grid_(grid), end_(std::min(grid.size(), kOpeningRows)) {
    for (size_t row = 0; row < end_; ++row) widest_ = std::max(widest_, filled(row));
  }

  Header run() const {
    size_t row = first_wide(0);
    // Details of an export, as "Period,2026", are as wide as a table of two columns.
    if (const size_t gap = next_gap(row); widest_ == 2 && gap < end_) {
      const size_t next = first_wide(gap);
      if (next < end_ && is_sure(next) && !grid_.repeats(next, row) &&
          (next_gap(next) - next > gap - row || !is_sure(row)))
        row = next;
    }
    if (row + 1 < end_ && names_groups(row)) ++row;
    // The first wide row may be data, under a header that names only some of its columns.
    while (!is_sure(row) && row > 0 && !grid_.follows_a_blank(row) &&
           (filled(row - 1) > 1 || (is_data(row) && grid_.width(row - 1) > 1)))
      --row;
    if (is_data(row)) return {.body = row};
    return {row, row + 1, is_sure(row)};
  }

 private:
  /// A first column may have no name, as pandas writes its index.
  size_t filled(size_t row) const {
    const size_t count = grid_.filled(row);
    return count + (count > 1 && grid_.text(row, 0).empty());
  }

  bool is_wide(size_t row) const { return 4 * filled(row) >= 3 * widest_; }

  size_t first_wide(size_t row) const {
    while (row < end_ && !is_wide(row)) ++row;
    return row;
  }

  size_t next_gap(size_t row) const {
    ++row;
    while (row < end_ && !grid_.follows_a_blank(row)) ++row;
    return row;
  }

  /// Whether it has values like those below it, or words that recur there. Years and dates may name
  /// columns of numbers.
  bool is_data(size_t row) const {
    int likeness = 0;
    size_t echoes = 0;
    for (const size_t column : columns_of(grid_, row)) {
      const Look own = look_of(grid_, row, column);
      const Look below = own == Look::Nothing ? own : look_below(grid_, row, column);
      if (own >= Look::Year) likeness += own == Look::Number || below != Look::Number ? 1 : -1;
      if (own == Look::Word && below >= Look::Year) --likeness;
      for (size_t other = row + 1; own == Look::Word && other < end_; ++other)
        echoes +=
            grid_.text(other, column) == grid_.text(row, column) && !grid_.repeats(other, row);
    }
    return likeness > 0 || (likeness == 0 && echoes > 1);
  }

  bool is_sure(size_t row) const {
    return !is_data(row) && std::ranges::any_of(columns_of(grid_, row), [&](size_t column) {
      const Look own = look_of(grid_, row, column);
      if (own == Look::Nothing || own == Look::Number) return false;
      const Look below = look_below(grid_, row, column);
      return below >= Look::Year && below != own;
    });
  }

  /// Whether it stands above the header, and has one name for several columns.
  bool names_groups(size_t row) const {
    std::set<std::string_view> names;
    for (const size_t column : columns_of(grid_, row + 1)) {
      if (look_of(grid_, row + 1, column) == Look::Number) return false;
      names.insert(grid_.text(row, column));
    }
    names.erase("");
    return names.size() < grid_.filled(row + 1) && is_sure(row + 1) &&
           !is_a_row_of_units(grid_, row + 1);
  }

  const Grid& grid_;
  size_t end_;
  size_t widest_ = 0;
};

}  // namespace

Header find_header(const Grid& grid) {
  if (grid.size() == 0) return {};
  if (grid.format == Grid::Format::Json) return {0, 1, true};
  return HeaderSearch(grid).run();
}

std::optional<size_t> find_header(const Grid& grid, const Naming& known_names) {
  std::optional<size_t> first;
  for (size_t row = 0; row < std::min(grid.size(), kOpeningRows); ++row) {
    const size_t known = known_names(grid, row);
    if (known > 1) return row;
    // A title may be one of the names, so a later row with more of them is preferred.
    if (known == 1 && !first) first = row;
  }
  return first;
}

bool is_a_row_of_units(const Grid& grid, size_t row) {
  size_t units = 0;
  for (const size_t column : columns_of(grid, row)) {
    const std::string_view text = grid.text(row, column);
    if (look_of(grid, row, column) > Look::Word) return false;
    const bool is_in_brackets = (text.starts_with('[') && text.ends_with(']')) ||
                                (text.starts_with('(') && text.ends_with(')'));
    units += (is_in_brackets || is_a_unit(text)) && look_below(grid, row, column) == Look::Number;
  }
  return units > 0;
}

}  // namespace kvgraft::knowledge::tables
