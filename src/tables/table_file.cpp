#include "tables/table_file.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "tables/csv.h"
#include "values/numbers.h"

namespace kvgraft::knowledge {
namespace {

constexpr uint64_t kMaxTextFileBytes = uint64_t{256} << 20;

Cell cell_of(const Json& value) {
  if (value.is_null()) return {};
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return int64_t{value.get<bool>()};
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number() && !(value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX))
    return value.get<int64_t>();
  return dump_json(value);
}

/// "1200.5" for "$1,200.5", or beside semicolons for "1.200,5". SQL would sum those as 0 and 1.
std::string plain_number(std::string text, bool has_decimal_comma) {
  for (const std::string_view sign : {"$", "€", "£"}) {
    if (text.starts_with(sign)) text = std::string(trim(text.substr(sign.size())));
    if (text.ends_with(sign)) text = std::string(trim(text.substr(0, text.size() - sign.size())));
  }
  if (has_decimal_comma && text.find(',') != std::string::npos) {
    for (char& byte : text) byte = byte == '.' ? ',' : byte == ',' ? '.' : byte;
  }
  if (parse_number(text)) std::erase(text, ',');
  return text;
}

/// Rewrites a column only if all of it is numbers.
void make_numbers_plain(Rows& rows, size_t column, bool has_decimal_comma) {
  std::vector<std::pair<std::string*, std::string>> changes;
  for (std::vector<Cell>& row : rows) {
    auto* text = column < row.size() ? std::get_if<std::string>(&row[column]) : nullptr;
    if (text == nullptr) continue;
    std::string plain = plain_number(*text, has_decimal_comma);
    if (!is_numeric(plain)) return;
    if (plain != *text) changes.emplace_back(text, std::move(plain));
  }
  for (auto& [text, plain] : changes) *text = std::move(plain);
}

std::vector<csv::Row> first_rows(std::string_view text, char delimiter) {
  constexpr size_t kMostTitleRows = 16;
  std::vector<csv::Row> rows;
  for (size_t at = 0; at < text.size() && rows.size() < kMostTitleRows; at = rows.back().end + 1) {
    rows.push_back(csv::read_row(text, at, delimiter));
  }
  return rows;
}

/// A first column may have no name, as pandas writes its index.
size_t filled_cells(const csv::Row& row) {
  const size_t filled =
      std::ranges::count_if(row.cells, [](const std::string& cell) { return !trim(cell).empty(); });
  return filled + (filled > 0 && trim(row.cells.front()).empty());
}

/// The header is the first row that is about as wide as any, since a title may stand above it.
Table csv_table(std::string name, std::string_view text) {
  const char delimiter = std::ranges::max(csv::kDelimiters, {}, [&](char candidate) {
    return std::ranges::count_if(first_rows(text, candidate),
                                 [](const csv::Row& row) { return row.cells.size() > 1; });
  });
  const std::vector<csv::Row> first = first_rows(text, delimiter);
  const size_t widest = filled_cells(std::ranges::max(first, {}, filled_cells));
  csv::Row row = *std::ranges::find_if(
      first, [&](const csv::Row& one) { return 4 * filled_cells(one) >= 3 * widest; });
  Table table{std::move(name)};
  for (const std::string& heading : row.cells) table.columns.emplace_back(trim(heading));
  while (row.end + 1 < text.size()) {
    row = csv::read_row(text, row.end + 1, delimiter);
    while (!row.cells.empty() && trim(row.cells.back()).empty()) row.cells.pop_back();
    if (row.cells.size() > table.columns.size() || row.unclosed) {
      fail(ErrorKind::InvalidInput, "row {} does not match the header; check its quotes",
           table.rows.size() + 1);
    }
    if (row.cells.empty()) continue;
    std::vector<Cell>& cells = table.rows.emplace_back();
    for (const std::string& cell : row.cells) {
      cells.push_back(trim(cell).empty() ? Cell() : Cell(std::string(trim(cell))));
    }
  }
  for (size_t i = 0; i < table.columns.size(); ++i)
    make_numbers_plain(table.rows, i, delimiter == ';');
  return table;
}

Table json_table(std::string name, const Json& records) {
  Table table{std::move(name)};
  for (const Json& record : records) {
    std::vector<Cell>& cells = table.rows.emplace_back();
    const Json wrapped = record.is_object() ? Json() : Json{{"value", record}};
    for (const auto& [key, value] : (record.is_object() ? record : wrapped).items()) {
      const size_t column = std::ranges::find(table.columns, key) - table.columns.begin();
      if (column == kMaxJsonKeys) fail(ErrorKind::InvalidInput, "it has over {} columns", column);
      if (column == table.columns.size()) table.columns.push_back(key);
      cells.resize(std::max(cells.size(), column + 1));
      cells[column] = cell_of(value);
    }
  }
  return table;
}

}  // namespace

bool is_numeric(const Cell& cell) {
  const auto* text = std::get_if<std::string>(&cell);
  if (text == nullptr) return true;
  double value = 0;
  const char* end = text->data() + text->size();
  const bool is_padded = text->size() > 1 && text->front() == '0' && is_digit((*text)[1]);
  const bool is_too_long = text->size() > 18 && std::ranges::all_of(*text, is_digit);
  return !text->empty() && is_digit(text->back()) && !is_padded && !is_too_long &&
         std::from_chars(text->data(), end, value).ptr == end;
}

std::vector<Table> tables_in(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, kMaxTextFileBytes);
  if (looks_binary(bytes)) fail(ErrorKind::InvalidInput, "it is not SQLite, CSV or JSON");
  const std::string text = decode_text(bytes);
  if (trim(text).empty()) fail(ErrorKind::InvalidInput, "it is empty");
  const std::string name = path.stem();
  if (trim(text).find_first_of("[{") != 0) return {csv_table(name, text)};

  std::optional<Json> json = try_parse_json(text);
  if (!json) {
    json = Json::array();
    for (const std::string_view line : split_lines(text)) {
      if (!trim(line).empty()) json->push_back(parse_json(line, "a line of it"));
    }
  }
  if (json->is_array()) return {json_table(name, *json)};
  std::vector<Table> tables;
  for (const auto& [key, value] : json->items()) {
    if (value.is_array() && !value.empty()) tables.push_back(json_table(key, value));
  }
  if (tables.empty()) tables.push_back(json_table(name, Json::array({*json})));
  return tables;
}

}  // namespace kvgraft::knowledge
