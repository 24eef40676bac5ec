#include "tables/copy.h"

#include <fmt/ranges.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/size.h"
#include "base/sqlite.h"
#include "base/text.h"
#include "library/table_folder.h"
#include "tables/sql_tokens.h"
#include "tables/table_file.h"

namespace kvgraft::knowledge::tables {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TypedColumn, name, type, holds, is_ascii, has_numbers,
                                   is_respelled, decimal_mark, unit, order, most, doubt, is_unclear,
                                   notes, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TypedTable, name, rows, columns, notes, is_prose)

namespace {

namespace fs = std::filesystem;

/// Raise it whenever the same bytes would give another copy.
constexpr int kReaderVersion = 1;
constexpr uint64_t kMaxFolderBytes = uint64_t{2} << 30;
constexpr size_t kChunkBytes = size_t{1} << 20;
constexpr uint64_t kMaxNoteBytes = 1024;

fs::path beside_copy(const fs::path& file, const Limits& limits, std::string_view extension) {
  return limits.copies / stem_of_copy(file).append(extension);
}

/// Empty if it is missing.
std::string small_file(const fs::path& path) try {
  return read_file(path, kMaxNoteBytes);
} catch (const Error&) {
  return "";
}

/// What the file system tells of a file without reading it. No program can set the time of its last
/// change, as one can that of its last write. Empty if this cannot be relied on, since a further
/// change might come within the same tick of a coarse clock, or if reading costs no more.
std::string stamp_of(const fs::path& file) {
  constexpr time_t kCoarsestSeconds = 2;
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0 || std::cmp_less(status.st_size, kChunkBytes) ||
      std::abs(std::time(nullptr) - status.st_ctim.tv_sec) <= kCoarsestSeconds)
    return "";
  return fmt::format("{} {} {} {}.{} {}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

/// Hashes the file, and keeps its bytes if there is a place for them.
std::string hash_of(const fs::path& path, std::string* bytes = nullptr) try {
  const File file = File::open(path);
  const uint64_t size = file.size();
  if (size > kMaxTableBytes) {
    fail(ErrorKind::InvalidInput, "it has {}, over the limit of {}; use SQLite or PostgreSQL",
         format_size(size), format_size(kMaxTableBytes));
  }
  std::string hashes;
  std::string chunk;
  if (bytes != nullptr) bytes->reserve(size);
  for (uint64_t at = 0; at < size; at += kChunkBytes) {
    chunk.resize(std::min<uint64_t>(kChunkBytes, size - at));
    file.read_at(at, std::as_writable_bytes(std::span(chunk)));
    hashes += text_of(checksum(bytes_of(chunk)));
    if (bytes != nullptr) *bytes += chunk;
  }
  if (file.size() != size) fail(ErrorKind::InvalidInput, "it is being written; try again");
  return to_hex(checksum(bytes_of(hashes)));
} catch (const Error& error) {
  throw Error(ErrorKind::InvalidInput, error.what());
}

void execute(sqlite3* connection, const std::string& sql) {
  require(connection,
          sqlite3_exec(connection, sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK);
}

std::string_view declaration_of(const TypedColumn& column) {
  using enum TypedColumn::Type;
  if (column.type == Text) return column.is_ascii ? "TEXT COLLATE nocase" : "TEXT COLLATE caseless";
  if (column.type == Figures) return "TEXT COLLATE figures";
  return column.type == Real                            ? "REAL"
         : column.type == Whole || column.type == Truth ? "INT"
                                                        : "TEXT";
}

void write_table(sqlite3* connection, const Grid& grid, const DataRows& data,
                 const TypedTable& table, const std::stop_token& cancel) {
  std::vector<std::string> columns;
  columns.reserve(table.columns.size());
  for (const TypedColumn& column : table.columns)
    columns.push_back(fmt::format("{} {}", in_quotes(column.name, '`'), declaration_of(column)));
  const std::string name = in_quotes(table.name, '`');
  execute(connection, fmt::format("CREATE TABLE {} ({})", name, fmt::join(columns, ", ")));
  const Prepared insert =
      prepare(connection, fmt::format("INSERT INTO {} VALUES ({})", name,
                                      fmt::join(std::vector(columns.size(), '?'), ", ")));
  std::vector<Cell> cells(columns.size());
  for (const size_t row : data.rows) {
    throw_if_cancelled(cancel);
    for (size_t i = 0; i < cells.size(); ++i) {
      cells[i] = table.columns[i].read(grid.at(row, data.headings[i].column));
      bind_cell(insert.get(), static_cast<int>(i + 1), cells[i]);
    }
    require(connection, sqlite3_step(insert.get()) == SQLITE_DONE);
    sqlite3_reset(insert.get());
  }
}

class Copier {
 public:
  Copier(const fs::path& file, const Limits& limits)
      : file_(file),
        limits_(limits),
        encoding_(limits.copies.empty() ? "" : small_file(path(".encoding"))) {}

  Copy run() && {
    if (limits_.copies.empty()) return in_memory();
    if (std::optional<Copy> copy = current()) return std::move(*copy);
    try {
      create_private_dir(limits_.copies);
      File folder = File::open(limits_.copies);
      folder.lock();  // Those who wait here find the copy made.
      std::optional<Copy> copy = current();
      return copy ? std::move(*copy) : on_disk();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::InvalidInput || error.kind() == ErrorKind::Cancelled) throw;
      log::debug("{} is read into memory: {}", file_.string(), error.what());
      std::error_code ignored;
      fs::remove(path(".new"), ignored);
      return in_memory();
    }
  }

 private:
  fs::path path(std::string_view extension) const { return beside_copy(file_, limits_, extension); }

  std::string version_of(std::string_view hash) const {
    return fmt::format("{} {} {}", kReaderVersion, encoding_, hash);
  }

  /// The stored copy, and its `version`. Nothing if it is missing or damaged.
  std::optional<Copy> stored(std::string& version) const try {
    Copy copy{connect(sqlite::uri_of(path(".copy")) + "?immutable=1", false)};
    const Prepared row = prepare(copy.connection.get(), "SELECT version, tables FROM `/copy`");
    if (sqlite3_step(row.get()) != SQLITE_ROW) return std::nullopt;
    version = std::get<std::string>(cell_at(row.get(), 0));
    copy.tables = nlohmann::json::parse(std::get<std::string>(cell_at(row.get(), 1)));
    copy.prefix = path('.' + to_hex(checksum(bytes_of(version))));
    return copy;
  } catch (const std::exception&) {
    return std::nullopt;
  }

  std::optional<Copy> current() const {
    std::string version;
    std::optional<Copy> copy = stored(version);
    if (!copy) return copy;
    const std::string stamp = stamp_of(file_);
    const std::string seen = fmt::format("{} {} {}", version_of(""), version, stamp);
    if (!stamp.empty() && small_file(path(".seen")) == seen) return copy;
    if (version_of(hash_of(file_)) != version) return std::nullopt;
    try {
      if (!stamp.empty()) write_file(path(".seen"), bytes_of(seen));
    } catch (const Error& error) {
      log::debug("{}", error.what());
    }
    return copy;
  }

  std::vector<TypedTable> fill(sqlite3* connection) const {
    std::string bytes;
    const std::string version = version_of(hash_of(file_, &bytes));
    execute(connection, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    std::vector<TypedTable> tables;
    const std::string name = repair_utf8(file_.stem().string());
    for (const Grid& grid : read_grids(std::move(bytes), name, encoding_, limits_.cancel)) {
      const DataRows data = find_data_rows(grid);
      write_table(connection, grid, data,
                  tables.emplace_back(type_columns(grid, data, limits_.cancel)), limits_.cancel);
    }
    const std::string described =
        nlohmann::json(tables).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    // No file or sheet can have this name.
    execute(connection, fmt::format("CREATE TABLE `/copy` AS SELECT {} version, {} tables; COMMIT",
                                    in_quotes(version, '\''), in_quotes(described, '\'')));
    return tables;
  }

  Copy in_memory() const {
    Copy copy{connect(":memory:", true)};
    copy.tables = fill(copy.connection.get());
    return copy;
  }

  Copy on_disk() const {
    drop_copy(file_, limits_);
    const fs::path draft = path(".new");
    File file = File::create(draft);
    try {
      fill(connect(sqlite::uri_of(draft), true).get());
    } catch (const Error&) {
      remove_file(draft);
      throw;
    }
    file.sync();
    make_room(file.size());
    rename_file(draft, path(".copy"));
    std::string version;
    std::optional<Copy> copy = stored(version);
    if (!copy) fail(ErrorKind::Io, "its copy cannot be read back");
    return std::move(*copy);
  }

  /// Drops the oldest copies.
  void make_room(uint64_t needed) const {
    std::vector<std::pair<fs::file_time_type, fs::path>> files;
    for (const fs::path& file : copy_files(limits_.copies)) {
      std::error_code ignored;
      if (file != path(".new")) files.emplace_back(fs::last_write_time(file, ignored), file);
    }
    std::ranges::sort(files, std::greater());
    for (const auto& [written, file] : files) {
      needed += size_of_file(file).value_or(0);
      if (needed > kMaxFolderBytes) remove_file(file);
    }
  }

  const fs::path& file_;
  const Limits& limits_;
  std::string encoding_;
};

}  // namespace

Copy copy_of(const fs::path& file, const Limits& limits) { return Copier(file, limits).run(); }

void keep_encoding(const fs::path& file, std::string_view encoding, const Limits& limits) {
  if (encoding.empty()) return;
  to_utf8("", encoding);  // Refuses an unknown one.
  create_private_dir(limits.copies);
  write_file(beside_copy(file, limits, ".encoding"), bytes_of(encoding));
}

void drop_copy(const fs::path& file, const Limits& limits) {
  const std::string stem = stem_of_copy(file);
  for (const fs::path& one : copy_files(limits.copies)) {
    if (one.filename().native().starts_with(stem)) remove_file(one);
  }
}

}  // namespace kvgraft::knowledge::tables
