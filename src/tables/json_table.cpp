#include "tables/json_table.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace kvgraft::knowledge::tables {
namespace {

/// Where the next value begins, after any commas, comments and fences.
size_t next_value(std::string_view text, size_t at) {
  while ((at = std::min(text.find_first_not_of(" \t\n,\x1A", at), text.size())) < text.size()) {
    const std::string_view rest = text.substr(at);
    if (!rest.starts_with("//") && !rest.starts_with("```") && !rest.starts_with('#')) break;
    at = std::min(text.find('\n', at), text.size());
  }
  return at;
}

/// Parses the value at `at`, and moves past it. Python's NaN and Infinity become strings, and so do
/// whole numbers that would lose digits.
Json take_value(std::string_view text, size_t& at, std::string_view what) {
  constexpr size_t kMostDigits = 19;
  std::string strict;
  int depth = 0;
  do {
    const size_t begin = at;
    at = std::clamp(text.find_first_of(" \t\n,:[]{}\"", at), at + 1, text.size());
    if (text[begin] == '"') {
      for (at = begin + 1; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
      at = std::min(at + 1, text.size());
    }
    const std::string_view token = text.substr(begin, at - begin);
    depth += (token == "{" || token == "[") - (token == "}" || token == "]");
    const bool needs_quotes = token == "NaN" || token.ends_with("Infinity") ||
                              (token.size() > kMostDigits && std::ranges::all_of(token, is_digit));
    strict.append(needs_quotes, '"').append(token).append(needs_quotes, '"');
  } while (depth > 0 && at < text.size());
  return parse_json(strict, what);
}

class RecordGrid {
 public:
  explicit RecordGrid(const std::string& name) {
    grid_.name = name;
    grid_.add_row(0, {});
  }

  size_t records() const { return grid_.size() - 1; }

  void add(const Json& record) {
    cells_.clear();
    if (record.is_object()) {
      for (const auto& [key, value] : record.items()) put(key, value);
    } else {
      put("value", record);
    }
    grid_.add_row(grid_.size(), cells_);
  }

  Grid finish() && { return std::move(grid_); }

 private:
  void put(const std::string& key, const Json& value) {
    const auto [found, is_new] = columns_.try_emplace(key, columns_.size());
    const size_t column = found->second;
    if (column == kMaxColumns) fail(ErrorKind::InvalidInput, "it has over {} columns", column);
    if (is_new) grid_.set(0, column, grid_.keep(key));
    if (value.is_null()) return;
    cells_.resize(std::max(cells_.size(), column + 1));
    const bool is_too_large = value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX;
    cells_[column] = value.is_string()
                         ? grid_.keep(value.get_ref<const std::string&>())
                         : grid_.keep(dump_json(value), value.is_number() && !is_too_large
                                                            ? Grid::Kind::Number
                                                            : Grid::Kind::Written);
  }

  Grid grid_{Grid::Format::Json};
  std::map<std::string, size_t> columns_;
  std::vector<Grid::Slot> cells_;
};

std::vector<Grid> lists_of(const Json& object) {
  std::vector<Grid> grids;
  for (const auto& [key, list] : object.items()) {
    if (!list.is_array() || list.empty()) continue;
    RecordGrid records(key);
    for (const Json& record : list) records.add(record);
    grids.push_back(std::move(records).finish());
  }
  return grids;
}

}  // namespace

bool opens_as_json(std::string_view text) {
  const size_t first = next_value(text, 0);
  if (first == text.size() || (text[first] != '[' && text[first] != '{')) return false;
  const std::string_view next = text.substr(next_value(text, first + 1), 1);
  const std::string_view line = trim(text.substr(first, text.find('\n', first) - first));
  // A title or a column's name may open with a bracket, as "[2026] Orders" does.
  return next == "{" || next == "\"" || next == "[" || trim(text).ends_with(']') ||
         (line.size() == 1 || line == "{}");
}

std::vector<Grid> read_json_tables(std::string_view text, const std::string& name) {
  RecordGrid records(name);
  size_t at = next_value(text, 0);
  const bool is_a_list = text.at(at) == '[';
  for (at = next_value(text, at + is_a_list); at < text.size() && text[at] != ']';) {
    const Json record = take_value(text, at, fmt::format("record {}", records.records() + 1));
    at = next_value(text, at);
    if (!is_a_list && records.records() == 0 && at == text.size()) {
      if (std::vector<Grid> grids = lists_of(record); !grids.empty()) return grids;
    }
    records.add(record);
  }
  if (is_a_list && at == text.size())
    fail(ErrorKind::InvalidInput, "its list is never closed, so it may have been cut off");
  if (at < text.size() && (!is_a_list || next_value(text, at + 1) < text.size()))
    fail(ErrorKind::InvalidInput, "it goes on after the end of its list");
  std::vector<Grid> grids;
  grids.push_back(std::move(records).finish());
  return grids;
}

}  // namespace kvgraft::knowledge::tables
