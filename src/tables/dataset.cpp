#include "tables/dataset.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "library/session.h"
#include "tables/copy.h"
#include "tables/description.h"
#include "tables/name_list.h"
#include "tables/postgres_backend.h"
#include "tables/postgres_url.h"
#include "tables/sqlite_backend.h"
#include "tables/uses.h"

namespace kvgraft::knowledge {
namespace {

using tables::TypedColumn;
using tables::TypedTable;

constexpr int kMaxReopenings = 3;

Column column_of(const TypedTable& table, const TypedColumn& column) {
  return {table.name, tables::in_quotes(column.name, '`')};
}

std::vector<tables::Backend::Listed> listed(std::span<const TypedTable> typed) {
  using enum TypedColumn::Type;
  std::vector<tables::Backend::Listed> all;
  for (const TypedTable& table : typed) {
    for (const TypedColumn& column : table.columns) {
      const bool is_whole = column.type == Whole || column.type == Truth;
      all.push_back({column_of(table, column), column.name,
                     column.type == Real ? "REAL"
                     : is_whole          ? "INTEGER"
                                         : "TEXT",
                     column.type <= Figures});
    }
  }
  return all;
}

/// Takes rows, up to the limits on a result.
tables::Backend::Take collector(Rows& rows) {
  return [&rows, bytes = size_t{0}](std::vector<Cell> row) mutable {
    if (rows.size() == Dataset::kMaxRows)
      fail(ErrorKind::InvalidInput, "it gives more than {} rows", Dataset::kMaxRows);
    for (const Cell& cell : row) {
      const auto* text = std::get_if<std::string>(&cell);
      bytes += sizeof(Cell) + (text != nullptr ? text->size() : 0);
    }
    if (bytes > tables::kMaxResultBytes)
      fail(ErrorKind::InvalidInput, "its result is larger than 16 MiB");
    rows.push_back(std::move(row));
  };
}

}  // namespace

Limits limits_of(Session& session) {
  return {.cancel = session.request().cancel, .copies = session.library().table_folder()};
}

Dataset::Dataset(std::filesystem::path path, Limits limits)
    : path_(std::move(path)), limits_(std::move(limits)) {
  open();
}

Dataset::~Dataset() = default;

void Dataset::open() {
  const bool is_a_server = tables::is_a_server(path_);
  if (std::error_code error; !is_a_server && !std::filesystem::is_regular_file(path_, error))
    fail(ErrorKind::NotFound, "there is no file {}", path_.string());
  try {
    backend_ =
        is_a_server ? tables::open_postgres(path_, limits_) : tables::open_sqlite(path_, limits_);
    if (backend_) return;
    tables::Copy copy = tables::copy_of(path_, limits_);
    backend_ = tables::sqlite_backend(std::move(copy.connection), limits_);
    typed_ = std::move(copy.tables);
    prefix_ = std::move(copy.prefix);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    fail(ErrorKind::InvalidInput, "cannot read {}: {}", tables::name_of(path_), error.what());
  }
}

Dataset::Result Dataset::query(std::string_view sql, const Bindings& values) {
  for (int reopenings = 0; reopenings <= kMaxReopenings; ++reopenings) {
    Result result;
    try {
      result = run(sql, values);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Cancelled) throw;
      result.error = error.what();
    }
    const bool has_a_bad_copy = !prefix_.empty() && result.error.ends_with("image is malformed");
    if (has_a_bad_copy) tables::drop_copy(path_, limits_);
    if (!has_a_bad_copy && !backend_->is_outdated()) return result;
    open();
  }
  return {.error = "the database keeps changing while it is read"};
}

Dataset::Result Dataset::run(std::string_view sql, const Bindings& values) {
  Result result{backend_->run(sql, values, nullptr)};
  std::vector<const TypedColumn*> read;
  std::set<std::string> words;
  for (const std::string_view token : tables::tokens_of(sql))
    words.insert(fold_case(tables::unquoted(token)));
  for (const TypedTable& table : typed_) {
    const auto add = [&](const std::vector<std::string>& notes) {
      for (const std::string& note : notes)
        result.notes.push_back(typed_.size() > 1 ? fmt::format("{}: {}", table.name, note) : note);
    };
    if (words.contains(fold_case(table.name))) add(table.notes);
    for (const TypedColumn& column : table.columns) {
      if (!result.read.contains(column_of(table, column))) continue;
      read.push_back(&column);
      add(column.notes);
      result.is_retyped |= column.is_respelled;
    }
  }
  result.is_retyped |= !result.notes.empty();
  backend_->run(is_postgres() ? std::string(sql) : tables::adapted(sql, values, read), values,
                collector(result.rows));
  return result;
}

std::set<Column> Dataset::read_by(std::string_view sql, const Bindings& values) try {
  return backend_->run(sql, values, nullptr).read;
} catch (const Error& error) {
  if (!error.is_bad_input()) throw;
  return {};
}

bool Dataset::finds(const std::string& sql, const Bindings& values) try {
  Rows rows;
  backend_->run(sql, values, collector(rows));
  return !rows.empty();
} catch (const Error& error) {
  if (!error.is_bad_input()) throw;
  return false;
}

std::vector<Column> Dataset::searchable_columns() {
  std::vector<Column> columns;
  for (const auto& one : typed_.empty() ? backend_->columns() : listed(typed_)) {
    if (one.is_searchable) columns.push_back(one.column);
  }
  return columns;
}

Schema Dataset::describe(bool with_samples) {
  return {is_postgres() ? "PostgreSQL" : "SQLite",
          tables::schema_of(typed_.empty() ? backend_->columns() : listed(typed_),
                            backend_->dialect()) +
              (with_samples ? tables::samples_of(typed_) : "")};
}

std::vector<std::string> Dataset::report() const {
  if (!is_postgres() || !tables::has_secrets(path_)) return tables::report_on(typed_);
  return {"The password is not kept. Later commands take it from PGPASSWORD or ~/.pgpass."};
}

std::string Dataset::table_of(const Column& column) const {
  return is_postgres() ? column.table : tables::in_quotes(column.table, '`');
}

std::string Dataset::values_of(const Column& column) const {
  return fmt::format("({}){}", column.expression, is_postgres() ? "::text" : "");
}

bool Dataset::has(const Column& column) {
  return !read_by(fmt::format("SELECT {} FROM {}", column.expression, table_of(column))).empty();
}

bool Dataset::holds(const Column& column, std::string_view text, bool exactly) {
  const char* condition = is_postgres() ? (exactly ? "{} = :text" : "lower({}) = lower(:text)")
                          : exactly     ? "{} = :text COLLATE BINARY"
                                        : "{} = :text COLLATE NOCASE";
  return finds(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1", table_of(column),
                           fmt::format(fmt::runtime(condition), values_of(column))),
               {{"text", std::string(text)}});
}

bool Dataset::includes(const Column& whole, const Column& part, double share) {
  return finds(
      fmt::format("SELECT 1 WHERE (SELECT avg(CAST(v IN (SELECT {} FROM {}) AS INTEGER)) FROM "
                  "(SELECT DISTINCT {} AS v FROM {} LIMIT 1000) AS part) >= {}",
                  values_of(whole), table_of(whole), values_of(part), table_of(part), share));
}

void Dataset::offer_texts(const Column& column, NameFinder& finder) try {
  // A list drops what is repeated at less cost than SQLite does.
  const std::string sql = fmt::format("SELECT {} {} FROM {}", prefix_.empty() ? "DISTINCT" : "",
                                      values_of(column), table_of(column));
  const auto for_each_text = [&](const tables::Visit& visit) {
    bool is_empty = true;
    backend_->run(is_postgres() ? sql : tables::adapted(sql, {}, {}), {},
                  [&](const std::vector<Cell>& row) {
                    is_empty = false;
                    if (const auto* text = std::get_if<std::string>(&row[0])) visit(*text);
                  });
    if (is_empty) fail(ErrorKind::InvalidInput, "the table {} has no rows", column.table);
  };
  const std::string list = fmt::format("{}.{}", prefix_.native(), to_hex(checksum(bytes_of(sql))));
  tables::offer_names(prefix_.empty() ? "" : list, for_each_text, finder);
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Cancelled) throw;
  if (!prefix_.empty() && std::string_view(error.what()).ends_with("image is malformed"))
    tables::drop_copy(path_, limits_);
  fail(ErrorKind::InvalidInput, "cannot read {}: {}", tables::name_of(path_), error.what());
}

}  // namespace kvgraft::knowledge
