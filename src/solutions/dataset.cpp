#include "solutions/dataset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sqlite3.h>

#include <algorithm>

#include "base/cancel.h"
#include "base/error.h"
#include "base/process.h"
#include "base/sqlite.h"
#include "base/text.h"
#include "library/words.h"
#include "solutions/table_file.h"

namespace kvgraft::knowledge {

namespace {

constexpr size_t kMaxResultBytes = size_t{16} << 20;
constexpr size_t kMaxPhraseWords = 6;
constexpr size_t kMaxWordsLookedUp = 200;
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
                            thread_cpu_seconds() > dataset.deadline_);
  };
  sqlite3_progress_handler(handle, kStepsBetweenChecks, must_stop, this);
}

Dataset::Result Dataset::query(std::string_view sql, std::span<const Cell> values) {
  for (int reopenings = 0; reopenings <= kMaxReopenings; ++reopenings) {
    Result result = run(sql, values);
    std::error_code error;
    if (!closed_since_ || std::filesystem::last_write_time(path_, error) == *closed_since_)
      return result;
    open();
  }
  return {.error = "the database keeps changing while it is read"};
}

Dataset::Result Dataset::run(std::string_view sql, std::span<const Cell> values) {
  deadline_ = thread_cpu_seconds() + limits_.seconds;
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
