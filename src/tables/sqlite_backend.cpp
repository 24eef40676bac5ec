#include "tables/sqlite_backend.h"

#include <sqlite3.h>

#include <ctime>
#include <list>

#include "base/cancel.h"
#include "base/error.h"
#include "base/sqlite.h"
#include "base/text.h"

namespace kvgraft::knowledge::tables {
namespace {

namespace fs = std::filesystem;

constexpr int kStepsBetweenChecks = 32;
constexpr int kMaxPatternBytes = 500;
/// Of the sizes of a text and of what is looked for in it.
constexpr double kMaxSearchProduct = 1e9;

class SqliteBackend : public Backend {
 public:
  SqliteBackend(Connection connection, Limits limits)
      : limits_(std::move(limits)), connection_(std::move(connection)) {
    sqlite3* handle = connection_.get();
    sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, nullptr);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, nullptr);
    sqlite3_limit(handle, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, static_cast<int>(kMaxFieldBytes));
    sqlite3_limit(handle, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, kMaxPatternBytes);
    require(handle,
            sqlite3_exec(handle, "PRAGMA query_only = 1", nullptr, nullptr, nullptr) == SQLITE_OK);
    sqlite3_set_authorizer(handle, note_reading, this);
    const auto must_stop = [](void* self) {
      return static_cast<int>(static_cast<SqliteBackend*>(self)->must_stop());
    };
    sqlite3_progress_handler(handle, kStepsBetweenChecks, must_stop, this);
    for (const char* name : {"instr", "trim", "ltrim", "rtrim", "unhex"}) guard(name, "?, ?");
    guard("replace", "?, ?, ?");
  }

  void watch(fs::path file, std::optional<fs::file_time_type> closed_since) {
    file_ = std::move(file);
    closed_since_ = closed_since;
  }

  bool is_outdated() const override {
    std::error_code error;
    return closed_since_ && fs::last_write_time(file_, error) != *closed_since_;
  }

  Dialect dialect() const override { return Dialect::Sqlite; }

  QueryShape run(std::string_view sql, const Bindings& values, const Take& take) override {
    require_one_select(tokens_of(sql));
    deadline_ = thread_cpu_seconds() + limits_.seconds;
    shape_ = {};
    const Prepared prepared = prepare(connection_.get(), sql);
    sqlite3_stmt* statement = prepared.get();
    if (sqlite3_stmt_readonly(statement) == 0)
      fail(ErrorKind::InvalidInput, "only one SELECT is allowed");
    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); ++index) {
      const char* name = sqlite3_bind_parameter_name(statement, index);
      bind_cell(statement, index, value_for(name != nullptr ? name : "?", values));
    }
    QueryShape shape = std::move(shape_);
    const int width = sqlite3_column_count(statement);
    for (int column = 0; column < width; ++column)
      shape.names.push_back(repair_utf8(sqlite3_column_name(statement, column)));
    int code = SQLITE_DONE;
    while (take && (code = sqlite3_step(statement)) == SQLITE_ROW) {
      std::vector<Cell> row;
      row.reserve(width);
      for (int column = 0; column < width; ++column) row.push_back(cell_at(statement, column));
      take(std::move(row));
    }
    throw_if_cancelled(limits_.cancel);
    if (code == SQLITE_INTERRUPT) fail_for_time(limits_.seconds);
    require(connection_.get(), code == SQLITE_DONE);
    return shape;
  }

  std::vector<Listed> columns() override {
    std::vector<std::string> names;
    run("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE "
        "'sqlite%' AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')",
        {}, [&](std::vector<Cell> row) { names.push_back(std::get<std::string>(row[0])); });
    std::vector<Listed> all;
    for (const std::string& table : names) {
      try {
        for (const std::string& name : run("SELECT * FROM " + in_quotes(table, '`'), {}, {}).names)
          all.push_back({Column{table, in_quotes(name, '`')}, name});
      } catch (const Error& error) {
        if (!error.is_bad_input()) throw;  // A view or a module that is broken hides no other.
      }
    }
    return all;
  }

 private:
  /// One of SQLite's functions whose time grows with the product of two texts' sizes. Nothing can
  /// interrupt a call of it, so the sizes are checked first.
  struct Guarded {
    SqliteBackend* backend = nullptr;
    std::string call;
    Prepared original{nullptr, sqlite3_finalize};  // On a connection that has not replaced it.
  };

  void guard(const std::string& name, std::string_view holes) {
    guarded_.push_back({this, fmt::format("SELECT {}({})", name, holes)});
    sqlite3_create_function(connection_.get(), name.c_str(),
                            static_cast<int>(std::ranges::count(holes, '?')),
                            SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS, &guarded_.back(),
                            call_guarded, nullptr, nullptr);
  }

  static void call_guarded(sqlite3_context* context, int count, sqlite3_value** arguments) try {
    auto& [backend, call, original] = *static_cast<Guarded*>(sqlite3_user_data(context));
    if (!backend->plain_) backend->plain_ = connect(":memory:", false);
    sqlite3_limit(backend->plain_.get(), SQLITE_LIMIT_LENGTH, static_cast<int>(kMaxFieldBytes));
    if (!original) original = prepare(backend->plain_.get(), call);
    sqlite3_reset(original.get());
    for (int i = 0; i < count; ++i) sqlite3_bind_value(original.get(), i + 1, arguments[i]);
    const double size = sqlite3_value_bytes(arguments[0]);
    if (size * sqlite3_value_bytes(arguments[1]) > kMaxSearchProduct)
      fail(ErrorKind::InvalidInput, "timeout: it compares texts that are too long to finish");
    if (backend->must_stop()) return sqlite3_result_error_code(context, SQLITE_INTERRUPT);
    require(backend->plain_.get(), sqlite3_step(original.get()) == SQLITE_ROW);
    sqlite3_result_value(context, sqlite3_column_value(original.get(), 0));
  } catch (const std::exception& error) {
    sqlite3_result_error(context, error.what(), -1);
  }

  /// Modules such as FTS5 prepare statements of their own, so this denies only what would tell a
  /// server's client where the store lies.
  static int note_reading(void* self, int action, const char* table, const char* column,
                          const char* /*database*/, const char* /*view*/) {
    if (action == SQLITE_PRAGMA && std::string_view(table) == "database_list") return SQLITE_DENY;
    QueryShape& shape = static_cast<SqliteBackend*>(self)->shape_;
    shape.reads_a_table |= action == SQLITE_READ;
    if (action == SQLITE_READ && *column != '\0')
      shape.read.insert({table, in_quotes(column, '`')});
    return SQLITE_OK;
  }

  /// The CPU's clock costs a system call, so it is read only when the coarse one has moved.
  bool must_stop() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (std::exchange(last_tick_, now.tv_nsec) == now.tv_nsec) return false;
    return limits_.cancel.stop_requested() || thread_cpu_seconds() > deadline_;
  }

  Limits limits_;
  Connection plain_{nullptr, sqlite3_close};
  std::list<Guarded> guarded_;
  Connection connection_;
  fs::path file_;
  std::optional<fs::file_time_type> closed_since_;  // See `sqlite::closed_since`.
  double deadline_ = 0;
  int64_t last_tick_ = 0;
  QueryShape shape_;
};

}  // namespace

std::unique_ptr<Backend> open_sqlite(const fs::path& file, const Limits& limits) {
  // Only SQLite may look into its files: closing one ourselves would drop the process's locks on
  // it.
  const std::optional<fs::file_time_type> closed_since = sqlite::closed_since(file);
  Connection connection =
      connect(sqlite::uri_of(file) + (closed_since ? "?immutable=1" : ""), false);
  const auto stop = [](void*, int, char**, char**) { return 1; };
  const int code =
      sqlite3_exec(connection.get(), "SELECT 1 FROM sqlite_schema", stop, nullptr, nullptr);
  if (code == SQLITE_NOTADB) return nullptr;
  if (code == SQLITE_OK) fail(ErrorKind::InvalidInput, "it is empty");
  require(connection.get(), code == SQLITE_ABORT);
  auto backend = std::make_unique<SqliteBackend>(std::move(connection), limits);
  backend->watch(file, closed_since);
  return backend;
}

std::unique_ptr<Backend> sqlite_backend(Connection connection, const Limits& limits) {
  return std::make_unique<SqliteBackend>(std::move(connection), limits);
}

}  // namespace kvgraft::knowledge::tables
