#include "tables/csv.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "tables/amounts.h"

namespace kvgraft::knowledge::tables {
namespace {

constexpr size_t kNone = std::string_view::npos;
/// Of two that do equally well the earlier wins, since commas are common inside cells.
constexpr std::array kDelimiters = {'\t', ';', '|', ','};
/// With one column there is nothing to part, and people leave their commas unquoted.
constexpr char kNoDelimiter = '\n';
constexpr size_t kOpeningBytes = size_t{256} << 10;

/// Where the quote closes that opens at `at`, or kNone.
size_t closing_quote(std::string_view text, size_t at) {
  for (at = text.find('"', at + 1); at != kNone && text.substr(at, 2) == "\"\"";)
    at = text.find('"', at + 2);
  return at;
}

class Splitter {
 public:
  Splitter(std::string text, char delimiter) : grid_(Grid::Format::Csv, std::move(text)) {
    grid_.delimiter = delimiter;
  }

  Grid split(size_t most_rows = SIZE_MAX) && {
    for (size_t line = 1; at_ < text_.size() && grid_.size() < most_rows;) {
      const size_t begin = at_;
      cells_.clear();
      is_unclosed_ = false;
      do {
        cells_.push_back(read_cell());
        check_cell_count(cells_.size());
        ++at_;
      } while (at_ <= text_.size() && text_[at_ - 1] != '\n');
      const std::string_view row = text_.substr(begin, at_ - begin);
      // A fence comes along from a chat, and Excel is told its delimiter by "sep=;".
      const bool is_markup = row.starts_with("```") || (line == 1 && row.starts_with("sep="));
      if (!is_markup) grid_.add_row(line, cells_, is_unclosed_);
      line += std::ranges::count(row, '\n');
    }
    return std::move(grid_);
  }

 private:
  bool ends_a_cell(size_t at) const {
    return at == text_.size() || text_[at] == grid_.delimiter || text_[at] == '\n';
  }

  size_t skip_spaces(size_t at) const {
    while (at < text_.size() && text_[at] == ' ') ++at;
    return at;
  }

  Grid::Slot read_cell() {
    const size_t open = skip_spaces(at_);
    const bool is_quoted = open < text_.size() && text_[open] == '"';
    const size_t close = is_quoted ? closing_quote(text_, open) : kNone;
    if (close != kNone && ends_a_cell(skip_spaces(close + 1))) {
      at_ = skip_spaces(close + 1);
      const std::string_view inner = text_.substr(open + 1, close - open - 1);
      if (inner.find('"') == kNone) return Grid::slot_in_source(open + 1, inner.size());
      std::string unquoted;
      for (size_t i = 0; i < inner.size(); i += inner[i] == '"' ? 2 : 1) unquoted += inner[i];
      return grid_.keep(unquoted);
    }
    // Prose may open with a quotation, as TSV leaves it.
    const size_t begin = at_;
    while (!ends_a_cell(at_)) ++at_;
    is_unclosed_ |= is_quoted && std::ranges::count(text_.substr(begin, at_ - begin), '"') % 2 == 1;
    return Grid::slot_in_source(begin, at_ - begin);
  }

  Grid grid_;
  std::string_view text_ = grid_.source();
  size_t at_ = 0;
  std::vector<Grid::Slot> cells_;
  bool is_unclosed_ = false;
};

Grid opening_of(std::string_view text, char delimiter) {
  return Splitter(std::string(truncate_utf8(text, kOpeningBytes)), delimiter).split(kOpeningRows);
}

/// The longest run of rows that the delimiter parts, and the most rows that it parts alike.
std::pair<size_t, size_t> regularity(const Grid& grid) {
  std::pair<size_t, size_t> most;
  std::map<size_t, size_t> widths;
  for (size_t row = 0, run = 0; row < grid.size(); ++row) {
    run = grid.width(row) > 1 ? run + 1 : 0;
    if (run > 0)
      most = {std::max(most.first, run), std::max(most.second, ++widths[grid.width(row)])};
  }
  return most;
}

/// Whether the first line is a name, and the delimiter only a part of some cells below it.
bool has_one_column(std::string_view text, const Grid& parted) {
  if (parted.size() < 2 || parted.width(0) > 1 || parted.follows_a_blank(1)) return false;
  const Header header = find_header(parted);
  if (header.is_sure && header.row > 0) return false;
  const Grid whole = opening_of(text, kNoDelimiter);
  bool has_only_numbers = true;
  for (size_t row = 1; row < std::min(parted.size(), whole.size()); ++row) {
    if (parted.width(row) == 1 && (row >= header.body || !header.row)) return true;
    has_only_numbers &= read_amount(whole.at(row, 0)).has_value();
  }
  return has_only_numbers || header.body == parted.size();
}

Grid opening_by_shape(std::string_view text) {
  std::vector<Grid> openings;
  openings.reserve(kDelimiters.size());
  for (const char delimiter : kDelimiters) openings.push_back(opening_of(text, delimiter));
  Grid& best = *std::ranges::max_element(openings, {}, regularity);
  return regularity(best).first == 0 || has_one_column(text, best) ? opening_of(text, kNoDelimiter)
                                                                   : std::move(best);
}

char delimiter_by_names(std::string_view text, const Naming& known_names) {
  std::tuple<size_t, size_t, char> best = {0, 0, kNoDelimiter};
  for (const char delimiter : kDelimiters) {
    const Grid opening = opening_of(text, delimiter);
    const std::optional<size_t> row = find_header(opening, known_names);
    if (row && opening.width(*row) > 1)
      best = std::max(best, {known_names(opening, *row), opening.width(*row), delimiter});
  }
  return std::get<char>(best);
}

}  // namespace

Grid read_csv(std::string text, const Naming& known_names) {
  const char delimiter =
      known_names ? delimiter_by_names(text, known_names) : opening_by_shape(text).delimiter;
  return Splitter(std::move(text), delimiter).split();
}

std::optional<Span> find_csv_header(std::string_view text) {
  const Grid opening = opening_by_shape(text);
  const std::optional<size_t> row = find_header(opening).row;
  if (!row || opening.width(*row) == 1) return std::nullopt;
  size_t lines = 1;
  for (size_t column = 0; column < opening.width(*row); ++column)
    lines += std::ranges::count(opening.at(*row, column).text, '\n');
  const auto after = [&](size_t at, size_t count) {
    for (; count > 0; --count) at = std::min(text.find('\n', at), text.size() - 1) + 1;
    return at;
  };
  const size_t begin = after(0, opening.number(*row) - 1);
  return Span{begin, after(begin, lines)};
}

}  // namespace kvgraft::knowledge::tables
