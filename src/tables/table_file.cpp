#include "tables/table_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tables/amounts.h"
#include "tables/csv.h"
#include "tables/json_table.h"
#include "tables/workbook.h"

namespace kvgraft::knowledge::tables {
namespace {

/// Most files are UTF-8 already, and a large one is then not copied.
std::string decoded(std::string bytes, std::string_view encoding) {
  const bool is_ready = bytes.find('\0') == bytes.npos && is_utf8(bytes);
  if (looks_binary(bytes, is_ready ? "UTF-8" : encoding))
    fail(ErrorKind::InvalidInput, "it is not SQLite, a workbook, CSV or JSON");
  if (!is_ready) return decode_text(bytes, encoding);
  if (bytes.starts_with("\uFEFF")) bytes.erase(0, 3);
  if (bytes.find('\r') != bytes.npos) unify_line_ends(bytes);
  return bytes;
}

std::string shown_cell(Grid::Field field) {
  std::string shown;
  for (const char byte : collapse_spaces(shown_text(field)))
    shown.append(byte == '|', '\\') += byte;
  return shown;
}

}  // namespace

std::vector<Grid> read_grids(std::string bytes, const std::string& name, std::string_view encoding,
                             const std::stop_token& cancel) {
  std::vector<Grid> grids;
  if (looks_like_a_workbook(bytes)) {
    grids = read_workbook(bytes, cancel);
  } else if (!bytes.empty()) {
    std::string text = decoded(std::move(bytes), encoding);
    if (opens_as_json(text)) return read_json_tables(text, name);
    grids.push_back(read_csv(std::move(text)));
    grids.back().name = name;
  }
  if (grids.empty() || grids[0].size() == 0) fail(ErrorKind::InvalidInput, "it is empty");
  return grids;
}

std::string shown_text(Grid::Field field) {
  const std::optional<Amount> share =
      field.kind == Grid::Kind::Fraction ? read_amount(field) : std::nullopt;
  return share ? fmt::format("{:.13g}%", 100 * share->value) : std::string(field.text);
}

Sheets sheets_of(std::string_view workbook, const std::stop_token& cancel) {
  Sheets sheets;
  const auto add_line = [&](std::string_view line, size_t row) {
    sheets.markdown.append(line) += '\n';
    sheets.rows.push_back(row);
  };
  for (const Grid& grid : read_workbook(workbook, cancel)) {
    const Header header = find_header(grid);
    add_line("# " + collapse_spaces(grid.name), grid.number(0));
    for (size_t row = 0; row < grid.size(); ++row) {
      const size_t number = grid.number(row);
      const bool is_a_title = row < header.row.value_or(header.body);
      if (row == 0 || row == header.row) add_line("", number);
      std::string line = is_a_title ? "" : "|";
      for (size_t column = 0; column < grid.width(row); ++column)
        line += ' ' + shown_cell(grid.at(row, column)) + (is_a_title ? "" : " |");
      add_line(trim(line), number);
      if (row != header.row) continue;
      line = "|";
      for (size_t column = 0; column < grid.width(row); ++column) line += "---|";
      add_line(line, number);
    }
    add_line("", grid.number(grid.size() - 1));
  }
  return sheets;
}

}  // namespace kvgraft::knowledge::tables
