#include "tables/data_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "library/words.h"
#include "tables/amounts.h"
#include "tables/cells.h"
#include "tables/header.h"
#include "values/folded.h"

namespace kvgraft::knowledge::tables {
namespace {

constexpr size_t kNamedPlaces = 3;

std::string_view first_text(const Grid& grid, size_t row) {
  for (size_t column = 0; column < grid.width(row); ++column) {
    if (const std::string_view text = grid.text(row, column); !text.empty()) return text;
  }
  return "";
}

enum class Label { Other, Mean, MentionsTotal, Total };

Label label_of(std::string_view text) {
  constexpr size_t kMaxLabelBytes = 48;
  constexpr std::string_view kTotals =
      "total totals subtotal sum summe gesamt gesamtsumme zwischensumme insgesamt gesamtergebnis "
      "totaal totale totalt totaux somme suma razem summa итого итог всего 合计 总计 小计 合計 "
      "総計 小計";
  constexpr std::string_view kMeans =
      "average avg mean durchschnitt mittelwert moyenne promedio media gemiddelde среднее 平均";
  const auto is_a_letter = [](char byte) { return byte >= 'A' || (byte & 0x80) != 0; };
  if (text.size() > kMaxLabelBytes || std::ranges::count_if(text, is_a_letter) < 3)
    return Label::Other;
  const std::string folded = fold(text);
  if (is_one_of(trim(folded.substr(0, folded.find(':'))), kMeans)) return Label::Mean;
  size_t totals = 0;
  size_t others = 0;
  for (const std::string_view word : split_words(folded)) {
    const bool is_a_total = word.size() >= 3 && is_one_of(word, kTotals);
    totals += is_a_total;
    others += !is_a_total && !is_one_of(word, "grand sub sous general");
  }
  return totals == 0 ? Label::Other : others == 0 ? Label::Total : Label::MentionsTotal;
}

/// The sums of the rows of data so far. They are worked out only if a row may be a total.
class Sums {
 public:
  Sums(const Grid& grid, const std::vector<uint32_t>& rows, size_t width)
      : grid_(grid), rows_(rows), all_(width), section_(width) {}

  /// Whether a number in `row` is the sum, or the mean, of all above it or since the last total.
  bool are_in(size_t row, size_t least_terms, bool as_mean = false) {
    for (; added_ < rows_.size(); ++added_) {
      for (size_t column = 0; column < grid_.extent(rows_[added_]); ++column) {
        if (const auto amount = read_amount(grid_.at(rows_[added_], column))) {
          all_[column].add(*amount);
          section_[column].add(*amount);
        }
      }
    }
    for (size_t column = 0; column < grid_.extent(row); ++column) {
      const std::optional<Amount> amount = read_amount(grid_.at(row, column));
      if (amount && (all_[column].is(*amount, least_terms, as_mean) ||
                     section_[column].is(*amount, least_terms, as_mean)))
        return true;
    }
    return false;
  }

  void end_section() { std::ranges::fill(section_, Sum()); }

 private:
  struct Sum {
    double with_point = 0;
    double with_comma = 0;
    size_t terms = 0;  // That are not 0.
    double count = 0;

    void add(const Amount& amount) {
      with_point += amount.value_with('.');
      with_comma += amount.value_with(',');
      terms += amount.value != 0;
      ++count;
    }
    bool is(const Amount& total, size_t least_terms, bool as_mean) const {
      const double rounding = as_mean ? 0.51 * std::pow(0.1, total.decimals) : 0.011;
      const double parts = as_mean ? count : 1;
      return terms >= least_terms && total.value != 0 &&
             (std::abs(total.value_with('.') - with_point / parts) < rounding ||
              std::abs(total.value_with(',') - with_comma / parts) < rounding);
    }
  };

  const Grid& grid_;
  const std::vector<uint32_t>& rows_;
  size_t added_ = 0;
  std::vector<Sum> all_;
  std::vector<Sum> section_;
};

class RowSorter {
 public:
  explicit RowSorter(const Grid& grid) : grid_(grid), header_(find_header(grid)) {}

  DataRows run() && {
    measure();
    if (grid_.format == Grid::Format::Json) {
      for (size_t row = header_.body; row < grid_.size(); ++row) keep(row);
    } else {
      sort_rows();
    }
    name_columns();
    return std::move(found_);
  }

 private:
  void measure() {
    size_t width = header_.row ? grid_.width(*header_.row) : 0;
    // Commas in a cell that lacks its quotes would move the later cells to other columns.
    const bool is_fixed = grid_.format == Grid::Format::Csv;
    if (is_fixed && !header_.row) width = grid_.width(header_.body);
    const auto is_wider = [&](size_t row) { return grid_.width(row) > width; };
    const auto body = std::views::iota(header_.body, grid_.size());
    const bool is_mostly_even = 2 * std::ranges::count_if(body, is_wider) <= std::ssize(body);
    for (const size_t row : body) {
      if (grid_.is_unclosed(row))
        fail(ErrorKind::InvalidInput, "{} opens a quote that is never closed", grid_.place(row));
      if (is_fixed && (grid_.extent(row) > width ||
                       (is_mostly_even && is_wider(row) && may_part_a_number(row)))) {
        fail(
            ErrorKind::InvalidInput,
            "{} has {} cells, but the {} has {}; name each column, and put text that holds {:?} in "
            "quotes",
            grid_.place(row), grid_.width(row), header_.row ? "header" : "first row", width,
            grid_.delimiter);
      }
      width = std::max(width, grid_.extent(row));
    }
    if (width > kMaxColumns) fail(ErrorKind::InvalidInput, "it has over {} columns", kMaxColumns);
    check_cell_count(width * grid_.size());
    filled_.resize(width);
  }

  /// Whether two neighbouring cells would be one number, as "1" and "200" would.
  bool may_part_a_number(size_t row) const {
    return std::ranges::any_of(std::views::iota(size_t{1}, grid_.width(row)), [&](size_t column) {
      return read_amount({fmt::format("{}{}{}", grid_.text(row, column - 1), grid_.delimiter,
                                      grid_.at(row, column).text)}) &&
             read_amount(grid_.at(row, column - 1));
    });
  }

  void keep(size_t row) {
    found_.rows.push_back(static_cast<uint32_t>(row));
    for (size_t column = 0; column < std::min(grid_.width(row), filled_.size()); ++column)
      filled_[column] += !grid_.text(row, column).empty();
  }

  void sort_rows() {
    Tally titles, headers, units, blanks, totals, other_totals, footnotes, uneven;
    for (size_t row = 0; row < header_.row.value_or(header_.body); ++row) titles.add(grid_, row);
    const size_t end = end_of_data();
    Sums sums(grid_, found_.rows, filled_.size());
    for (size_t row = header_.body; row < end; ++row) {
      if (header_.row && filled_.size() > 1 && grid_.repeats(row, *header_.row)) {
        headers.add(grid_, row);
      } else if (header_.row && row == header_.body && is_a_row_of_units(grid_, row)) {
        units.add(grid_, row);
      } else if (filled_.size() > 1 && has_only_marks(row)) {
        blanks.add(grid_, row);
      } else if (is_a_total(row, row + 1 == end, sums)) {
        const bool is_a_mean = label_of(first_text(grid_, row)) == Label::Mean;
        (sums.are_in(row, 1, is_a_mean) ? totals : other_totals).add(grid_, row);
        sums.end_section();
      } else {
        const size_t first = found_.rows.empty() ? row : found_.rows.front();
        if (grid_.format == Grid::Format::Csv && grid_.width(row) != grid_.width(first))
          uneven.add(grid_, row);
        keep(row);
      }
    }
    for (size_t row = end; row < grid_.size(); ++row) footnotes.add(grid_, row);
    for (const auto& [rows, note] :
         {std::pair{&titles, "Left out as a title"},
          {&headers, "Left out as a repeat of the header"},
          {&units, "Left out as units"},
          {&blanks, "Left out as blank"},
          {&totals, "Left out as a total"},
          {&other_totals, "Left out as a total, though it is not the sum of the rows above"},
          {&footnotes, "Left out as a footnote"},
          {&uneven, "Read from the left, with another number of cells than the first row"}}) {
      if (rows->count() > 0) found_.notes.push_back(fmt::format("{}: {}.", note, rows->places()));
    }
  }

  bool has_only_marks(size_t row) const {
    return std::ranges::none_of(std::views::iota(size_t{0}, grid_.width(row)),
                                [&](size_t column) { return has_words(grid_.text(row, column)); });
  }

  /// Lone texts at the end are footnotes, if a blank row or a total sets them off.
  size_t end_of_data() const {
    size_t end = grid_.size();
    for (size_t row = grid_.size() - 1; row > header_.body && filled_.size() > 1; --row) {
      if (grid_.filled(row) > 1 || is_a_value({first_text(grid_, row)})) break;
      if (grid_.follows_a_blank(row) || label_of(first_text(grid_, row - 1)) == Label::Total)
        end = row;
    }
    return grid_.filled(end - 1) > 1 ? end : grid_.size();
  }

  /// Whether it lacks a cell that nearly all rows above it have.
  bool is_sparse(size_t row) const {
    for (size_t column = 0; column < filled_.size(); ++column) {
      if (grid_.text(row, column).empty() && 10 * filled_[column] > 9 * found_.rows.size())
        return true;
    }
    return false;
  }

  /// A firm may be called Total, and a number may be a sum by chance, so it takes two signs.
  bool is_a_total(size_t row, bool is_last, Sums& sums) const {
    if (found_.rows.empty()) return false;
    const Label label = label_of(first_text(grid_, row));
    if (label == Label::Other) return is_last && is_sparse(row) && sums.are_in(row, 3);
    if (label == Label::Mean) return sums.are_in(row, 2, /*as_mean=*/true);
    if (sums.are_in(row, label == Label::Total ? 1 : 2)) return true;
    size_t words = 0;
    size_t numbers = 0;
    for (size_t column = 0; column < grid_.width(row); ++column) {
      const Grid::Field cell = grid_.at(row, column);
      const bool is_a_number = cell.kind == Grid::Kind::Formula || read_amount(cell);
      numbers += is_a_number;
      words += !is_a_number && !is_missing(grid_.text(row, column));
    }
    return label == Label::Total && words == 1 && numbers > 0 && (is_last || is_sparse(row));
  }

  std::string own_name(size_t column) const {
    return header_.row ? collapse_spaces(clean_text(grid_.text(*header_.row, column))) : "";
  }

  /// What a row right above the header has for this column, or for the nearest before it.
  std::string group_name(size_t column) const {
    const size_t row = header_.row.value_or(0);
    if (row == 0 || grid_.follows_a_blank(row) || grid_.extent(row - 1) < 2) return "";
    while (column > 0 && grid_.text(row - 1, column).empty()) --column;
    return collapse_spaces(clean_text(grid_.text(row - 1, column)));
  }

  void name_columns() {
    std::multiset<std::string> own_names;
    for (size_t column = 0; column < filled_.size(); ++column)
      own_names.insert(fold_case(own_name(column)));
    std::set<std::string> taken;
    for (size_t column = 0; column < filled_.size(); ++column) {
      std::string name = own_name(column);
      if (name.empty() && filled_[column] == 0) continue;
      if (name.empty() || own_names.count(fold_case(name)) > 1)
        name = std::string(trim(fmt::format("{} {}", group_name(column), name)));
      if (name.empty()) name = fmt::format("column{}", column + 1);
      const std::string stem = name;
      for (int copy = 2; !taken.insert(fold_case(name)).second; ++copy)
        name = fmt::format("{}_{}", stem, copy);
      found_.headings.push_back({column, std::move(name)});
    }
    if (found_.headings.empty()) fail(ErrorKind::InvalidInput, "it has no records");
  }

  const Grid& grid_;
  Header header_;
  std::vector<size_t> filled_;  // For each column, in the rows of data so far.
  DataRows found_;
};

}  // namespace

DataRows find_data_rows(const Grid& grid) { return RowSorter(grid).run(); }

void Tally::add(const Grid& grid, size_t row, size_t column) {
  constexpr size_t kShownBytes = 40;
  if (++count_ > kNamedPlaces) return;
  const bool is_a_row = column == SIZE_MAX;
  places_ +=
      fmt::format("{}{} (\"{}\")", count_ == 1 ? "" : ", ",
                  is_a_row ? grid.place(row) : grid.place(row, column),
                  excerpt(is_a_row ? first_text(grid, row) : grid.text(row, column), kShownBytes));
}

std::string Tally::places() const {
  return count_ <= kNamedPlaces ? places_
                                : fmt::format("{} and {} more", places_, count_ - kNamedPlaces);
}

}  // namespace kvgraft::knowledge::tables
