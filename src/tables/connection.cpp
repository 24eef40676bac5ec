#include "tables/connection.h"

#include <sqlite3.h>

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "tables/typing.h"

namespace kvgraft::knowledge::tables {
namespace {

/// By value, and then by spelling.
int compare_figures(std::string_view one, std::string_view other) {
  const auto value_of = [](std::string_view text) {
    double value = 0;
    std::from_chars(text.begin(), text.end(), value);
    return std::isfinite(value) ? value : 0;
  };
  const double difference = value_of(one) - value_of(other);
  return difference < 0 ? -1 : difference > 0 ? 1 : one.compare(other);
}

template <int (*Compare)(std::string_view, std::string_view)>
void add_collation(sqlite3* connection, const char* name) {
  const auto compare = [](void*, int size, const void* one, int other_size, const void* other) {
    return Compare(std::string_view(static_cast<const char*>(one), size),
                   std::string_view(static_cast<const char*>(other), other_size));
  };
  sqlite3_create_collation(connection, name, SQLITE_UTF8, nullptr, compare);
}

}  // namespace

Connection connect(const std::string& uri, bool may_write) {
  constexpr int kBusyMs = 10'000;
  sqlite3* opened = nullptr;
  const int flags = SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
  sqlite3_open_v2(uri.c_str(), &opened,
                  flags | (may_write ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY), nullptr);
  if (opened == nullptr) throw std::bad_alloc();
  Connection connection(opened, sqlite3_close);
  require(opened, sqlite3_errcode(opened) == SQLITE_OK);
  sqlite3_busy_timeout(opened, kBusyMs);
  add_collation<compare_caseless>(opened, "caseless");
  add_collation<compare_figures>(opened, "figures");
  return connection;
}

void require(sqlite3* connection, bool holds) {
  if (holds) return;
  const int code = sqlite3_errcode(connection);
  const bool is_the_disks = code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
  fail(is_the_disks ? ErrorKind::Io : ErrorKind::InvalidInput, "{}",
       excerpt(repair_utf8(sqlite3_errmsg(connection)), 200));
}

Prepared prepare(sqlite3* connection, std::string_view sql) {
  sqlite3_stmt* prepared = nullptr;
  require(connection, sqlite3_prepare_v2(connection, sql.data(), static_cast<int>(sql.size()),
                                         &prepared, nullptr) == SQLITE_OK);
  return {prepared, sqlite3_finalize};
}

void bind_cell(sqlite3_stmt* statement, int index, const Cell& cell) {
  if (const auto* whole = std::get_if<int64_t>(&cell)) {
    sqlite3_bind_int64(statement, index, *whole);
  } else if (const auto* real = std::get_if<double>(&cell)) {
    sqlite3_bind_double(statement, index, *real);
  } else if (const auto* text = std::get_if<std::string>(&cell)) {
    sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  } else {
    sqlite3_bind_null(statement, index);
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

}  // namespace kvgraft::knowledge::tables
