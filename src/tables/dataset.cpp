#include "tables/dataset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sqlite3.h>

#include <algorithm>
#include <map>

#include "base/cancel.h"
#include "base/error.h"
#include "base/process.h"
#include "base/sqlite.h"
#include "base/text.h"
#include "tables/table_file.h"
#include "values/answers.h"

namespace kvgraft::knowledge {

namespace {

constexpr size_t kMaxResultBytes = size_t{16} << 20;
constexpr int kStepsBetweenChecks = 1000;
constexpr int kBusyMs = 10'000;
constexpr int kMaxReopenings = 3;

using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

/// A name as SQL quotes it. Unlike double quotes, these never turn an unknown name into a string.
std::string identifier(std::string_view name) {
  std::string quoted = "`";
  for (const char byte : name) quoted.append(byte == '`' ? 2 : 1, byte);
  return quoted + '`';
}

void bind_cell(sqlite3_stmt* statement, int index, const Cell& cell) {
  if (const auto* whole = std::get_if<int64_t>(&cell)) {
    sqlite3_bind_int64(statement, index, *whole);
  } else if (const auto* real = std::get_if<double>(&cell)) {
    sqlite3_bind_double(statement, index, *real);
  } else if (const auto* text = std::get_if<std::string>(&cell)) {
    sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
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

std::vector<std::string> sorted_items(std::string_view list) {
  std::string lines(list);
  std::ranges::replace(lines, ',', '\n');
  std::vector<std::string> items;
  for (const std::string_view item : split_lines(lines)) items.emplace_back(trim(item));
  std::ranges::sort(items);
  return items;
}

}  // namespace

Dataset::Dataset(std::filesystem::path path, Limits limits)
    : path_(std::move(path)), limits_(std::move(limits)), handle_(nullptr, sqlite3_close) {
  open();
}

void Dataset::open() {
  if (std::error_code error; !std::filesystem::is_regular_file(path_, error)) {
    fail(ErrorKind::NotFound, "there is no file {}", path_.string());
  }
  // Only SQLite may look into its files: closing one ourselves would drop the process's locks on
  // it.
  const auto connect = [&](const std::string& name, int flags) {
    sqlite3* handle = nullptr;
    sqlite3_open_v2(name.c_str(), &handle, flags | SQLITE_OPEN_URI, nullptr);
    handle_.reset(handle);
    sqlite3_busy_timeout(handle, kBusyMs);
    return sqlite3_exec(handle, "SELECT 1 FROM sqlite_schema", nullptr, nullptr, nullptr);
  };
  closed_since_ = sqlite::closed_since(path_);
  try {
    const int code = connect(sqlite::uri_of(path_) + (closed_since_ ? "?immutable=1" : ""),
                             SQLITE_OPEN_READONLY);
    if (code == SQLITE_NOTADB) {
      connect(":memory:", SQLITE_OPEN_READWRITE);
      for (const Table& table : tables_in(path_)) load(table);
    } else if (code != SQLITE_OK) {
      fail(ErrorKind::InvalidInput, "{}", sqlite3_errmsg(handle_.get()));
    }
  } catch (const Error& error) {
    fail(error.kind(), "cannot read {}: {}", path_.filename().string(), error.what());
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
    for (size_t i = 0; i < row.size(); ++i) bind_cell(prepared, static_cast<int>(i + 1), row[i]);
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
    static_cast<Dataset*>(self)->has_read_ |= action == SQLITE_READ;
    if (action == SQLITE_READ && *column != '\0')
      static_cast<Dataset*>(self)->read_.insert({table, identifier(column)});
    const bool reads = action == SQLITE_SELECT || action == SQLITE_READ ||
                       action == SQLITE_FUNCTION || action == SQLITE_RECURSIVE;
    return reads ? SQLITE_OK : SQLITE_DENY;
  };
  sqlite3_set_authorizer(handle, authorize, this);
  const auto must_stop = [](void* self) {
    const Dataset& dataset = *static_cast<Dataset*>(self);
    return static_cast<int>(dataset.limits_.cancel.stop_requested() ||
                            thread_cpu_seconds() > dataset.deadline_);
  };
  sqlite3_progress_handler(handle, kStepsBetweenChecks, must_stop, this);
}

Dataset::Result Dataset::query(std::string_view sql, const Bindings& values) {
  for (int reopenings = 0; reopenings <= kMaxReopenings; ++reopenings) {
    Result result = run(sql, values);
    std::error_code error;
    if (!closed_since_ || std::filesystem::last_write_time(path_, error) == *closed_since_)
      return result;
    open();
  }
  return {.error = "the database keeps changing while it is read"};
}

Dataset::Result Dataset::run(std::string_view sql, const Bindings& values,
                             const std::function<void(const std::vector<Cell>&)>& take) {
  deadline_ = thread_cpu_seconds() + limits_.seconds;
  read_.clear();
  has_read_ = false;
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
  for (int index = 1; index <= sqlite3_bind_parameter_count(statement.get()); ++index) {
    const char* named = sqlite3_bind_parameter_name(statement.get(), index);
    const std::string_view name = named != nullptr ? named : "?";
    const auto value = values.find(name.substr(1));
    if (value == values.end())
      return {.error = fmt::format("no argument gives a value to its {}", excerpt(name))};
    bind_cell(statement.get(), index, value->second);
  }
  Result result{.read = read_, .reads_a_table = has_read_};
  for (int column = 0; column < sqlite3_column_count(statement.get()); ++column)
    result.names.push_back(repair_utf8(sqlite3_column_name(statement.get(), column)));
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
    if (!take) continue;
    take(row);
    result.rows.clear();
    bytes = 0;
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
      all.push_back({table, identifier(sqlite3_column_name(prepared, i))});
    }
  }
  return all;
}

std::string Dataset::describe() {
  std::map<std::string, std::vector<std::string>> tables;
  for (const auto& [table, quoted] : columns())
    tables[table].push_back(quoted.substr(1, quoted.size() - 2));
  std::string text;
  for (const auto& [table, names] : tables)
    text += fmt::format("{}({})\n", table, fmt::join(names, ", "));
  return text;
}

bool Dataset::has(const Column& column) {
  const Result result =
      query(fmt::format("SELECT {} FROM {} LIMIT 0", column.expression, identifier(column.table)));
  return result.error.empty() && !result.read.empty();
}

bool Dataset::holds(const Column& column, std::string_view text, bool exactly) {
  const std::string sql =
      fmt::format("SELECT 1 FROM {} WHERE ({}) = :text COLLATE {} LIMIT 1",
                  identifier(column.table), column.expression, exactly ? "BINARY" : "NOCASE");
  return !query(sql, {{"text", std::string(text)}}).rows.empty();
}

bool Dataset::includes(const Column& whole, const Column& part, double share) {
  const std::string sql = fmt::format(
      "SELECT 1 WHERE (SELECT avg(v IN (SELECT {} FROM {})) FROM (SELECT DISTINCT {} AS v FROM {} "
      "LIMIT 1000)) >= {}",
      whole.expression, identifier(whole.table), part.expression, identifier(part.table), share);
  return !query(sql).rows.empty();
}

void Dataset::for_each_text(const Column& column,
                            const std::function<void(std::string_view)>& visit) {
  const std::string sql = fmt::format("SELECT DISTINCT {0} FROM {1} WHERE typeof({0}) = 'text'",
                                      column.expression, identifier(column.table));
  const Result result =
      run(sql, {}, [&](const auto& row) { visit(std::get<std::string>(row[0])); });
  if (!result.error.empty())
    fail(ErrorKind::InvalidInput, "cannot read {}: {}", path_.filename().string(), result.error);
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
