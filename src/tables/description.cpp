#include "tables/description.h"

#include <fmt/ranges.h>
#include <sqlite3.h>

#include <algorithm>
#include <map>

#include "base/size.h"
#include "base/text.h"

namespace kvgraft::knowledge::tables {
namespace {

std::string sqlite_name(const std::string& name) {
  const auto is_plain = [](char byte) {
    return byte == '_' || (byte & 0x80) != 0 || is_word_character(byte);
  };
  const bool needs_quotes = !std::ranges::all_of(name, is_plain) || name.empty() ||
                            is_digit(name[0]) ||
                            sqlite3_keyword_check(name.data(), static_cast<int>(name.size())) != 0;
  return needs_quotes ? in_quotes(name, '"') : name;
}

}  // namespace

std::vector<std::string> report_on(std::span<const TypedTable> tables) {
  std::vector<std::string> report;
  for (const TypedTable& table : tables) {
    std::vector<std::string> columns;
    columns.reserve(table.columns.size());
    for (const TypedColumn& column : table.columns)
      columns.push_back(fmt::format("{} ({})", sqlite_name(column.name), column.holds));
    report.push_back(fmt::format("The table {} has {}: {}.", sqlite_name(table.name),
                                 count_of(table.rows, "row", "rows"), fmt::join(columns, ", ")));
    report.insert(report.end(), table.notes.begin(), table.notes.end());
    for (const TypedColumn& column : table.columns) {
      report.insert(report.end(), column.notes.begin(), column.notes.end());
      if (!column.is_unclear) continue;
      report.push_back(fmt::format(
          "The column {} has {}. Until then, no query may {} it.", column.name, column.doubt,
          column.most == Use::Shown ? "compare or order" : "add up or order"));
    }
  }
  return report;
}

std::string schema_of(std::span<const Backend::Listed> columns, Dialect dialect) {
  std::map<std::string, std::vector<std::string>> tables;
  const bool is_sqlite = dialect == Dialect::Sqlite;
  for (const auto& [column, name, type, is_searchable] : columns) {
    tables[is_sqlite ? sqlite_name(column.table) : column.table].push_back(
        (is_sqlite ? sqlite_name(name) : column.expression) + (type.empty() ? "" : " " + type));
  }
  std::string text;
  for (const auto& [table, names] : tables)
    text += fmt::format("{}({})\n", table, fmt::join(names, ", "));
  return text;
}

std::string samples_of(std::span<const TypedTable> tables) {
  constexpr size_t kMostListed = 12;
  constexpr size_t kExamples = 3;
  std::string text;
  for (const TypedTable& table : tables) {
    for (const TypedColumn& column : table.columns) {
      const bool is_whole = column.samples.size() <= kMostListed;
      std::vector<std::string> values(
          column.samples.begin(),
          is_whole ? column.samples.end() : column.samples.begin() + kExamples);
      for (std::string& value : values) value = in_quotes(value, '\'');
      const std::string name = sqlite_name(column.name);
      if (column.type == TypedColumn::Type::Moment || column.type == TypedColumn::Type::Truth) {
        text += fmt::format("{} has {}.\n", name,
                            column.type == TypedColumn::Type::Truth ? "1 or 0"
                            : column.holds.starts_with("dates")     ? "dates as 'YYYY-MM-DD'"
                                                                    : "times as 'HH:MM'");
      } else if (!values.empty()) {
        text += fmt::format("{} has {}{}.\n", name, is_whole ? "" : "values such as ",
                            fmt::join(values, ", "));
      }
    }
  }
  return tables.empty() ? text
                        : text + "Where an amount is asked for, add up its rows with sum().\n";
}

std::vector<Task> starter_queries(std::span<const TypedTable> tables) {
  constexpr size_t kMostTables = 4;
  std::vector<Task> tasks;
  for (const TypedTable& table : tables.first(std::min(tables.size(), kMostTables))) {
    const TypedColumn* amount = nullptr;
    const TypedColumn* group = nullptr;
    for (const TypedColumn& column : table.columns) {
      using enum TypedColumn::Type;
      if (column.type == Real || (column.type == Whole && amount == nullptr)) amount = &column;
      if (column.type == Text && !column.samples.empty() &&
          (group == nullptr || column.samples.size() < group->samples.size()))
        group = &column;
    }
    const std::string name = sqlite_name(table.name);
    tasks.push_back({.question = fmt::format("How many {} are there?", table.name),
                     .sql = "SELECT count(*) FROM " + name});
    if (amount == nullptr || group == nullptr) continue;
    tasks.push_back(
        {.question = fmt::format("How much did {} get?", group->samples[0]),
         .sql = fmt::format("SELECT sum({}) FROM {} WHERE {} = {}", sqlite_name(amount->name), name,
                            sqlite_name(group->name), in_quotes(group->samples[0], '\''))});
  }
  return tasks;
}

}  // namespace kvgraft::knowledge::tables
