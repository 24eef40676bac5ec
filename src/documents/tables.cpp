#include "documents/tables.h"

#include <algorithm>
#include <filesystem>

#include "base/archive.h"
#include "base/text.h"
#include "documents/outline.h"
#include "library/words.h"
#include "tables/csv.h"
#include "tables/table_file.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kMaxHeaderRows = 4;

bool is_row_of_dashes(std::string_view line) {
  return line.find('-') != line.npos && line.find_first_not_of("|-: \t") == line.npos;
}

}  // namespace

std::vector<Table> find_tables(std::string_view name, std::string_view text) {
  const bool is_csv = is_one_of(
      fold_case(std::filesystem::path(unpacked_name(name)).extension().native()), ".csv .tsv");
  if (is_csv) {
    const std::optional<Span> header = tables::find_csv_header(text);
    return header ? std::vector<Table>{{header->begin, header->end, text.size()}}
                  : std::vector<Table>();
  }
  std::vector<Table> tables;
  size_t rows = 0;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = std::min(text.find('\n', begin), text.size() - 1) + 1;
    const std::string_view line = trim(text.substr(begin, end - begin));
    rows = line.find('|') == line.npos ? 0 : rows + 1;
    if (rows == 0) continue;
    if (rows == 1) tables.push_back({.begin = begin, .body = end});
    if (rows <= kMaxHeaderRows + 1 && is_row_of_dashes(line)) tables.back().body = end;
    tables.back().end = end;
  }
  std::erase_if(tables, [](const Table& table) { return table.body == table.end; });
  return tables;
}

Reading read_workbook(std::string_view bytes, const std::stop_token& cancel) {
  tables::Sheets sheets = tables::sheets_of(bytes, cancel);
  Reading reading = read_markdown(std::move(sheets.markdown));
  reading.title.clear();
  reading.unit = "row";
  for (const size_t row : sheets.rows) reading.origins.push_back({row, row});
  return reading;
}

const Table* table_across(std::span<const Table> tables, size_t offset) {
  const auto table = std::ranges::upper_bound(tables, offset, {}, &Table::end);
  return table != tables.end() && table->begin < offset ? &*table : nullptr;
}

std::string_view header_before(std::string_view text, std::span<const Table> tables,
                               size_t offset) {
  const Table* table = table_across(tables, offset);
  if (table == nullptr) return {};
  return text.substr(table->begin, std::min(table->body, offset) - table->begin);
}

}  // namespace kvgraft::knowledge::documents
