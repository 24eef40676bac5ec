#include "solutions/dataset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sqlite3.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "library/words.h"
#include "solutions/csv.h"

namespace kvgraft::knowledge {

struct Table {
  std::string name;
  std::vector<std::string> columns;
  Rows rows;
};

namespace {

constexpr uint64_t kMaxTextFileBytes = uint64_t{256} << 20;
constexpr size_t kMaxResultBytes = size_t{16} << 20;
constexpr size_t kMaxPhraseWords = 6;
constexpr size_t kMaxWordsLookedUp = 200;
constexpr int kStepsBetweenChecks = 1000;
constexpr int kBusyMs = 10'000;

using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

/// A name as SQL quotes it. Unlike double quotes, these never turn an unknown name into a string.
std::string identifier(std::string_view name) {
  std::string quoted = "`";
  for (const char byte : name) quoted.append(byte == '`' ? 2 : 1, byte);
  return quoted + '`';
}

void bind_cells(sqlite3_stmt* statement, std::span<const Cell> cells) {
  int index = 0;
  for (const Cell& cell : cells) {
    ++index;
    if (const auto* whole = std::get_if<int64_t>(&cell)) {
      sqlite3_bind_int64(statement, index, *whole);
    } else if (const auto* real = std::get_if<double>(&cell)) {
      sqlite3_bind_double(statement, index, *real);
    } else if (const auto* text = std::get_if<std::string>(&cell)) {
      sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
    }
  }
}

Cell cell_at(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL:
      return {};
    case SQLITE_INTEGER:
      return int64_t{sqlite3_column_int64(statement, column)};
    case SQLITE_FLOAT:
      return sqlite3_column_double(statement, column);
    default:
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      return repair_utf8({text, static_cast<size_t>(sqlite3_column_bytes(statement, column))});
  }
}

/// Whether a column of numbers would keep all that the cell says. "007" is a code.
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

Cell cell_of(const Json& value) {
  if (value.is_null()) return {};
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return int64_t{value.get<bool>()};
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number() && !(value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX))
    return value.get<int64_t>();
  return dump_json(value);
}

/// Beside semicolons, numbers are usually written as "12,5".
void use_decimal_point(std::string& cell) {
  std::string pointed = cell;
  std::ranges::replace(pointed, ',', '.');
  if (is_numeric(pointed)) cell = std::move(pointed);
}

Table csv_table(std::string name, std::string_view text) {
  const size_t first = std::min(text.find_first_not_of('\n'), text.size());
  const char delimiter = std::ranges::max(csv::kDelimiters, {}, [&](char candidate) {
    return csv::read_row(text, first, candidate).cells.size();
  });
  csv::Row row = csv::read_row(text, first, delimiter);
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
    for (std::string& cell : row.cells) {
      if (delimiter == ';') use_decimal_point(cell);
      cells.push_back(trim(cell).empty() ? Cell() : Cell(std::string(trim(cell))));
    }
  }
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

}  // namespace

Dataset::Dataset(const std::filesystem::path& path, Limits limits)
    : limits_(std::move(limits)), handle_(nullptr, sqlite3_close) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) {
    fail(ErrorKind::NotFound, "there is no file {}", path.string());
  }
  // Only SQLite may look into its files: closing one ourselves would drop the process's locks on
  // it.
  const auto open = [&](const char* name, int flags) {
    sqlite3* handle = nullptr;
    sqlite3_open_v2(name, &handle, flags, nullptr);
    handle_.reset(handle);
    sqlite3_busy_timeout(handle, kBusyMs);
    return sqlite3_exec(handle, "SELECT 1 FROM sqlite_schema", nullptr, nullptr, nullptr);
  };
  try {
    const int code = open(std::filesystem::absolute(path).c_str(), SQLITE_OPEN_READONLY);
    if (code == SQLITE_NOTADB) {
      open(":memory:", SQLITE_OPEN_READWRITE);
      for (const Table& table : tables_in(path)) load(table);
    } else if (code != SQLITE_OK) {
      fail(ErrorKind::InvalidInput, "{}", sqlite3_errmsg(handle_.get()));
    }
  } catch (const Error& error) {
    fail(error.kind(), "cannot read {}: {}", path.filename().string(), error.what());
  }
  lock_down();
}

Dataset::~Dataset() = default;

void Dataset::load(const Table& table) {
  sqlite3* handle = handle_.get();
  const auto require = [&](bool ok) {
    if (!ok) fail(ErrorKind::InvalidInput, "{}", sqlite3_errmsg(handle));
  };
  if (table.columns.empty()) fail(ErrorKind::InvalidInput, "it has no records");
  std::vector<std::string> columns;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const bool numeric = std::ranges::all_of(table.rows, [&](const std::vector<Cell>& row) {
      return i >= row.size() || is_numeric(row[i]);
    });
    const std::string name =
        table.columns[i].empty() ? fmt::format("column{}", i + 1) : table.columns[i];
    columns.push_back(identifier(name) + (numeric ? " NUMERIC" : " TEXT"));
  }
  const std::string create =
      fmt::format("BEGIN; CREATE TABLE {} ({})", identifier(table.name), fmt::join(columns, ", "));
  require(sqlite3_exec(handle, create.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK);
  const std::string insert = fmt::format("INSERT INTO {} VALUES ({})", identifier(table.name),
                                         fmt::join(std::vector(columns.size(), '?'), ", "));
  sqlite3_stmt* prepared = nullptr;
  require(sqlite3_prepare_v2(handle, insert.c_str(), -1, &prepared, nullptr) == SQLITE_OK);
  const Statement statement(prepared, sqlite3_finalize);
  for (const std::vector<Cell>& row : table.rows) {
    bind_cells(prepared, row);
    require(sqlite3_step(prepared) == SQLITE_DONE);
    sqlite3_reset(prepared);
    sqlite3_clear_bindings(prepared);
  }
  require(sqlite3_exec(handle, "COMMIT", nullptr, nullptr, nullptr) == SQLITE_OK);
}

void Dataset::lock_down() {
  sqlite3* handle = handle_.get();
  sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, nullptr);
  sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, static_cast<int>(kMaxFieldBytes));
  const auto authorize = [](void* self, int action, const char* table, const char* column,
                            const char*, const char*) {
    if (action == SQLITE_READ && *column != '\0')
      static_cast<Dataset*>(self)->read_.insert({table, column});
    const bool reads = action == SQLITE_SELECT || action == SQLITE_READ ||
                       action == SQLITE_FUNCTION || action == SQLITE_RECURSIVE;
    return reads ? SQLITE_OK : SQLITE_DENY;
  };
  sqlite3_set_authorizer(handle, authorize, this);
  const auto must_stop = [](void* self) {
    const Dataset& dataset = *static_cast<Dataset*>(self);
    return static_cast<int>(dataset.limits_.cancel.stop_requested() ||
                            thread_seconds() > dataset.deadline_);
  };
  sqlite3_progress_handler(handle, kStepsBetweenChecks, must_stop, this);
}

Dataset::Result Dataset::query(std::string_view sql, std::span<const Cell> values) {
  deadline_ = thread_seconds() + limits_.seconds;
  read_.clear();
  const char* rest = sql.data();
  const auto prepare_next = [&](int& code) {
    sqlite3_stmt* prepared = nullptr;
    code = sqlite3_prepare_v2(handle_.get(), rest, static_cast<int>(sql.data() + sql.size() - rest),
                              &prepared, &rest);
    return Statement(prepared, sqlite3_finalize);
  };
  int code = SQLITE_OK;
  const Statement statement = prepare_next(code);
  if (code != SQLITE_OK && code != SQLITE_AUTH)
    return {.error = excerpt(sqlite3_errmsg(handle_.get()), 200)};
  if (!statement || !sqlite3_stmt_readonly(statement.get()) || prepare_next(code) ||
      code != SQLITE_OK) {
    return {.error = "only one SELECT is allowed"};
  }
  Result result{.read = read_};
  bind_cells(statement.get(), values);
  size_t bytes = 0;
  while ((code = sqlite3_step(statement.get())) == SQLITE_ROW) {
    if (result.rows.size() == kMaxRows)
      return {.error = fmt::format("it gives more than {} rows", kMaxRows)};
    std::vector<Cell>& row = result.rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(statement.get()); ++column) {
      row.push_back(cell_at(statement.get(), column));
      bytes += sizeof(Cell) + sqlite3_column_bytes(statement.get(), column);
      if (bytes > kMaxResultBytes) return {.error = "its result is larger than 16 MiB"};
    }
  }
  throw_if_cancelled(limits_.cancel);
  if (code == SQLITE_INTERRUPT)
    return {.error = fmt::format("timeout: it ran for more than {} s", limits_.seconds)};
  if (code != SQLITE_DONE) return {.error = excerpt(sqlite3_errmsg(handle_.get()), 200)};
  return result;
}

std::vector<Column> Dataset::columns() {
  std::vector<Column> all;
  for (const auto& row : query("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') "
                               "AND name NOT LIKE 'sqlite%'")
                             .rows) {
    const std::string table = text_of({row});
    const std::string sql = "SELECT * FROM " + identifier(table);
    sqlite3_stmt* prepared = nullptr;
    sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr);
    const Statement statement(prepared, sqlite3_finalize);
    for (int i = 0; i < sqlite3_column_count(prepared); ++i) {
      all.push_back({table, sqlite3_column_name(prepared, i)});
    }
  }
  return all;
}

std::string Dataset::describe() {
  std::map<std::string, std::vector<std::string>> tables;
  for (const Column& column : columns()) tables[column.table].push_back(column.name);
  std::string text;
  for (const auto& [table, names] : tables)
    text += fmt::format("{}({})\n", table, fmt::join(names, ", "));
  return text;
}

bool Dataset::holds(const Column& column, std::string_view text) {
  const std::string sql = fmt::format("SELECT 1 FROM {} WHERE {} = ? COLLATE NOCASE LIMIT 1",
                                      identifier(column.table), identifier(column.name));
  return !query(sql, std::array{Cell(std::string(text))}).rows.empty();
}

bool Dataset::includes(const Column& whole, const Column& part) {
  const std::string sql = fmt::format(
      "SELECT 1 WHERE (SELECT avg(v IN (SELECT {} FROM {})) FROM (SELECT DISTINCT {} AS v FROM {} "
      "LIMIT 1000)) >= 0.9",
      identifier(whole.name), identifier(whole.table), identifier(part.name),
      identifier(part.table));
  return !query(sql).rows.empty();
}

std::vector<Value> Dataset::find_in(std::string_view text, std::span<const Column> columns) {
  std::vector<std::string_view> words = split_words(text);
  words.resize(std::min(words.size(), kMaxWordsLookedUp));
  std::vector<Cell> phrases;
  for (size_t first = 0; first < words.size(); ++first) {
    for (size_t last = first; last < std::min(words.size(), first + kMaxPhraseWords); ++last) {
      const std::string_view phrase(words[first].begin(), words[last].end());
      phrases.emplace_back(std::string(phrase));
      // A name may end in a mark, as "Acme Inc." does.
      const size_t end = phrase.end() - text.begin();
      if (text.find_first_of(".)!+", end) == end)
        phrases.emplace_back(std::string(phrase) + text[end]);
    }
  }
  std::vector<Value> found;
  for (const Column& column : columns) {
    const auto [rows, is_new] = looked_up_.try_emplace({column, std::string(text)});
    if (is_new) {
      const std::string sql = fmt::format(
          "SELECT DISTINCT {0} FROM {1} WHERE typeof({0}) = 'text' AND {0} COLLATE NOCASE IN ({2})",
          identifier(column.name), identifier(column.table),
          fmt::join(std::vector(phrases.size(), '?'), ","));
      rows->second = query(sql, phrases).rows;
    }
    for (const std::vector<Cell>& row : rows->second) {
      std::ranges::move(find_phrase(text, text_of({row})), std::back_inserter(found));
    }
  }
  std::ranges::stable_sort(found, std::greater(), [](const Value& value) {
    return std::pair(value.end - value.begin, value.text == value.written);
  });
  std::vector<Value> kept;
  for (Value& value : found) {
    value.type = Value::Type::Data;
    if (std::ranges::none_of(kept, [&](const Value& other) { return other.overlaps(value); }))
      kept.push_back(value);
  }
  std::ranges::sort(kept, {}, &Value::begin);
  return kept;
}

std::string text_of(const Rows& rows) {
  if (rows.empty()) return "(no rows)";
  std::string text;
  for (const std::vector<Cell>& row : rows) {
    if (&row != &rows.front()) text += '\n';
    for (const Cell& cell : row) {
      if (&cell != &row.front()) text += ", ";
      if (const auto* whole = std::get_if<int64_t>(&cell)) {
        text += std::to_string(*whole);
      } else if (const auto* real = std::get_if<double>(&cell)) {
        text += fmt::format("{:.15g}", *real);
      } else {
        text += std::holds_alternative<std::string>(cell) ? std::get<std::string>(cell) : "NULL";
      }
    }
  }
  return text;
}

}  // namespace kvgraft::knowledge
