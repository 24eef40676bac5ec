#include "documents/tables.h"

#include <algorithm>
#include <filesystem>

#include "base/archive.h"
#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kMaxHeaderRows = 4;

bool is_row_of_dashes(std::string_view line) {
  return line.find('-') != line.npos && line.find_first_not_of("|-: \t") == line.npos;
}

/// Spreadsheets may write a title, empty rows or "sep=;" above the header, which has several names.
bool names_columns(std::string_view line) {
  const size_t separator = line.find_first_of(",;\t");
  return separator != line.npos && has_words(line.substr(separator));
}

}  // namespace

std::vector<Table> find_tables(std::string_view name, std::string_view text) {
  const bool is_csv = is_one_of(
      fold_case(std::filesystem::path(unpacked_name(name)).extension().native()), ".csv .tsv");
  std::vector<Table> tables;
  size_t rows = 0;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = std::min(text.find('\n', begin), text.size() - 1) + 1;
    const std::string_view line = trim(text.substr(begin, end - begin));
    if (is_csv) {
      if (names_columns(line)) return {{begin, end, text.size()}};
      continue;
    }
    rows = line.find('|') == line.npos ? 0 : rows + 1;
    if (rows == 0) continue;
    if (rows == 1) tables.push_back({.begin = begin, .body = end});
    if (rows <= kMaxHeaderRows + 1 && is_row_of_dashes(line)) tables.back().body = end;
    tables.back().end = end;
  }
  std::erase_if(tables, [](const Table& table) { return table.body == table.end; });
  return tables;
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
