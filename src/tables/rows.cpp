#include "tables/rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "tables/sql_tokens.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

std::string text_of_cell(const Cell& cell, std::string_view null) {
  if (const auto* whole = std::get_if<int64_t>(&cell)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&cell)) return fmt::format("{:.15g}", *real);
  const auto* text = std::get_if<std::string>(&cell);
  return text != nullptr ? *text : std::string(null);
}

template <class Write>
std::string line_of(const std::vector<Cell>& row, std::string_view between, const Write& write) {
  std::string line;
  for (size_t column = 0; column < row.size(); ++column)
    line.append(column > 0 ? between : "").append(write(row[column], column));
  return line;
}

std::string csv_cell(const Cell& cell, size_t /*column*/) {
  std::string text = text_of_cell(cell, "");
  const std::string_view start = trim(text).substr(0, 1);
  const bool is_a_number = text.find_first_not_of("0123456789.", 1) == text.npos && start == "-";
  if (std::holds_alternative<std::string>(cell) && !is_a_number &&
      (start.find_first_of("=+-@") == 0 || text.find_first_of("\t\r") == 0))
    text.insert(0, "'");
  // A spreadsheet that parts cells at semicolons would find a formula after one.
  for (size_t at = 0; (at = text.find_first_of(";\t", at)) != text.npos;) {
    if (std::string_view(text).substr(++at, 1).find_first_of("=+-@") == 0) text.insert(at, "'");
  }
  return text.find_first_of(",;\t\"\r\n") == text.npos ? text : tables::in_quotes(text, '"');
}

std::vector<std::string> sorted_items(std::string_view list) {
  std::string lines(list);
  std::ranges::replace(lines, ',', '\n');
  std::vector<std::string> items;
  for (const std::string_view item : split_lines(lines)) items.emplace_back(trim(item));
  std::ranges::sort(items);
  return items;
}

/// As fmt pads it.
size_t width_of(const std::string& text) {
  constexpr size_t kAmple = 1000;
  const size_t padding = fmt::formatted_size("{:{}}", text, kAmple) - text.size();
  return kAmple - padding;
}

}  // namespace

std::string text_of(const Rows& rows) {
  if (rows.empty()) return "(no rows)";
  std::string text;
  for (const std::vector<Cell>& row : rows) {
    if (&row != &rows.front()) text += '\n';
    text += line_of(row, ", ", [](const Cell& cell, size_t) { return text_of_cell(cell, "NULL"); });
  }
  return text;
}

std::string table_of(std::span<const std::string> names, const Rows& rows) {
  constexpr size_t kWidestAligned = 60;
  const auto shown = [](const Cell& cell) {
    return excerpt(text_of_cell(cell, ""), kMaxFieldBytes);
  };
  Rows all = {{names.begin(), names.end()}};
  all.insert(all.end(), rows.begin(), rows.end());
  std::vector<size_t> widths(names.size(), 1);
  std::vector<bool> has_text(names.size());
  for (const std::vector<Cell>& row : all) {
    for (size_t column = 0; column < names.size(); ++column) {
      widths[column] = std::clamp(width_of(shown(row[column])), widths[column], kWidestAligned);
      if (&row != &all[0] && std::holds_alternative<std::string>(row[column]))
        has_text[column] = true;
    }
  }
  std::vector<Cell>& rule = *all.emplace(all.begin() + 1);
  for (const size_t width : widths) rule.emplace_back(std::string(width, '-'));
  std::string text;
  for (const std::vector<Cell>& row : all) {
    text += line_of(row, "  ", [&](const Cell& cell, size_t column) {
      return fmt::format(fmt::runtime(has_text[column] ? "{:<{}}" : "{:>{}}"), shown(cell),
                         widths[column]);
    });
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string csv_of(std::span<const std::string> names, const Rows& rows) {
  std::string text = line_of({names.begin(), names.end()}, ",", csv_cell) + '\n';
  for (const std::vector<Cell>& row : rows) {
    const std::string line = line_of(row, ",", csv_cell);
    text.append(line.empty() ? "\"\"" : line) += '\n';  // A blank line would be no row.
  }
  return text;
}

bool same_rows(std::string_view expected, const Rows& rows) {
  const std::string actual = text_of(rows);
  if (same_answer(expected, actual)) return true;
  const bool is_a_list = rows.size() > 1 && rows.front().size() == 1;
  return is_a_list && std::ranges::equal(sorted_items(expected), sorted_items(actual),
                                         [](const auto& one, const auto& other) {
                                           return same_answer(one, other);
                                         });
}

}  // namespace kvgraft::knowledge
