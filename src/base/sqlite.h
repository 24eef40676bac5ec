#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"

struct sqlite3;
struct sqlite3_stmt;

/// SQLite with RAII. Failures are Errors: Corrupt for a damaged file, Unavailable for a newer one,
/// Busy when another process holds it for about a minute, and Io otherwise.
namespace kvgraft::sqlite {

class Database;

/// The URI that opens `path`. Parameters may be appended, after a "?".
std::string uri_of(const std::filesystem::path& path);

/// When another program's database was last written, if it is in WAL mode and closed. SQLite reads
/// such a file only by creating a log beside it, or as `immutable=1`. That takes no locks, so what
/// was read counts only if the file still has this time afterwards.
std::optional<std::filesystem::file_time_type> closed_since(const std::filesystem::path& path);

/// A statement with its parameters bound. It must not outlive its Database.
///
///   for (auto rows = db.query("SELECT name FROM t WHERE n > ?", 3); rows.step();) rows.text(0);
class Statement {
 public:
  Statement(Statement&&) = default;
  ~Statement();

  /// Moves to the next row; false after the last.
  bool step();

  bool is_null(int column) const;
  int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;
  ByteView blob(int column) const;  ///< Valid until the next `step`.

 private:
  friend class Database;
  using Handle = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Statement(Database& database, Handle handle) : database_(&database), handle_(std::move(handle)) {}

  void bind(int index, std::nullopt_t);
  void bind(int index, int64_t value);
  void bind(int index, double value);
  void bind(int index, std::string_view text);
  void bind(int index, ByteView blob);
  void bind(int index, std::integral auto value) { bind(index, static_cast<int64_t>(value)); }
  template <class T>
  void bind(int index, const std::optional<T>& value) {
    value ? bind(index, *value) : bind(index, std::nullopt);
  }

  Database* database_;
  Handle handle_;
};

/// One numbered step from an earlier format of a database.
template <class... Args>
struct Migration {
  int format = 0;  ///< Files of a lower format take this step. The first format is 1.
  std::string sql;
  /// Brings the existing rows up to date. It is today's code, which expects today's tables, so it
  /// runs after the `sql` of all steps. A new file has no rows, and skips it.
  std::function<void(Args...)> then;
};

struct Schema {
  int32_t application_id = 0;  ///< Tells our kinds of database from one another and from others'.
  std::string sql;             ///< Makes format 1, and so never changes. It may start with pragmas.
  std::vector<Migration<>> migrations;  ///< By ascending format.
  bool durable = true;  ///< Whether a commit survives a power cut. It always survives a kill.
  std::string_view cure = "restore it from a backup";  ///< Ends the message that reports damage.

  int format() const { return migrations.empty() ? 1 : migrations.back().format; }
};

/// One connection, for one thread at a time; any number of them may share a file. It uses a
/// write-ahead log, enforces foreign keys, and overwrites what it deletes.
///
/// On a read-only or full disk it still opens and reads, and each write fails with that cause.
/// One that there is no room to create reads as empty.
class Database {
 public:
  /// Opens the file, or creates it and its folder, atomically and for the owner alone. A file
  /// that is damaged, empty, foreign or newer than `schema` is refused and left as it is, and so is
  /// one on a network file system. If the schema has migrations, call `migrate` next.
  Database(std::filesystem::path path, Schema schema);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  /// Takes all the steps that the file lacks, in one transaction. If the file cannot be written,
  /// this connection takes them on a copy in memory, and reads from that.
  void migrate();

  bool is_writable() const { return unwritable_.empty(); }
  /// Throws the reason why it is not.
  void require_writable() const;

  /// Goes on with a copy in memory, which may be changed and never reaches the file.
  void detach();

  /// Prepares `sql`, once per connection, and binds copies of `args` to its parameters: numbers,
  /// text, bytes, or optionals of those.
  template <class... Args>
  Statement query(std::string_view sql, const Args&... args) {
    Statement statement = prepare(sql);
    [[maybe_unused]] int index = 0;
    (statement.bind(++index, args), ...);
    return statement;
  }

  /// Runs one statement to its end, and returns how many rows it changed.
  template <class... Args>
  int64_t run(std::string_view sql, const Args&... args) {
    return finish(query(sql, args...));
  }

  /// The first column of the first row; 0 if that is null or there is no row.
  template <class... Args>
  int64_t integer(std::string_view sql, const Args&... args) {
    Statement rows = query(sql, args...);
    return rows.step() ? rows.integer(0) : 0;
  }

  /// Runs several statements that have no parameters.
  void execute(std::string_view script);

  int64_t last_insert_id() const;

  /// Empties the write-ahead log of deleted rows. Call it outside any transaction. False if another
  /// connection's read kept the log alive.
  bool scrub();
  /// The same after writing the whole file anew, if there is room for that. SQLite overwrites a row
  /// that it deletes, but not the copies that it left in other pages when it moved that row.
  bool purge();

  /// What a full integrity check finds wrong, one line each.
  std::vector<std::string> problems();

  /// For extensions, such as a tokenizer.
  sqlite3* handle() const { return handle_.get(); }

 private:
  friend class Statement;

  using Handle = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;

  void connect(const std::string& name, int flags);
  void configure();
  void fill();
  void create();
  void open();
  void open_for_reading(const std::exception& cause);
  void refuse_writes(const std::exception& cause);
  int64_t format();
  void take_steps();
  Statement prepare(std::string_view sql);
  int64_t finish(Statement statement);
  void require(int code) const;

  std::filesystem::path path_;
  Schema schema_;
  std::string unwritable_;  ///< Why, if it is.
  Handle handle_;
  std::map<std::string, Statement::Handle, std::less<>> idle_;
};

/// Rolls back unless committed. One inside another is a savepoint.
class Transaction {
 public:
  enum class Mode { Write, Read };  ///< Read sees one snapshot, and blocks nobody.

  explicit Transaction(Database& database, Mode mode = Mode::Write);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();
  bool is_nested() const { return nested_; }

 private:
  Database& database_;
  bool nested_;
  bool committed_ = false;
};

}  // namespace kvgraft::sqlite
