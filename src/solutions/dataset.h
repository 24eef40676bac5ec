#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/knowledge.h"
#include "sandbox/sandbox.h"
#include "solutions/values.h"

struct sqlite3;

namespace kvgraft::knowledge {

struct Table;

/// An attached file as tables that can only be read. A SQLite file is opened where it is. CSV, TSV
/// and JSON are read into memory, as a table with the file's name less its extension; a JSON object
/// of lists gives a table for each list. For one thread at a time.
class Dataset {
 public:
  static constexpr size_t kMaxRows = 10'000;

  /// Throws NotFound if the file is gone, and InvalidInput if it holds no table.
  Dataset(std::filesystem::path path, Limits limits);
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  ~Dataset();

  struct Result {
    Rows rows;
    std::string error;      ///< Empty on success.
    std::set<Column> read;  ///< The columns that the query names.
  };
  /// Runs one SELECT, with `values` bound to its placeholders, within the limit of CPU time.
  Result query(std::string_view sql, std::span<const Cell> values = {});

  std::vector<Column> columns();
  /// The tables and their columns, one table a line, for a model to read.
  std::string describe();

  bool holds(const Column& column, std::string_view text);
  /// Whether nearly all values of `part` are in `whole` too, so that both name the same things.
  bool includes(const Column& whole, const Column& part);
  /// The phrases of `text` that the columns hold, in any ASCII case. They are in order, and of two
  /// that overlap the longer is kept.
  std::vector<Value> find_in(std::string_view text, std::span<const Column> columns);

 private:
  void open();
  Result run(std::string_view sql, std::span<const Cell> values);
  void load(const Table& table);
  void lock_down();

  std::filesystem::path path_;
  std::optional<std::filesystem::file_time_type> closed_since_;  // See `sqlite::closed_since`.
  Limits limits_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  double deadline_ = 0;
  std::set<Column> read_;
  std::map<std::pair<Column, std::string>, Rows> looked_up_;
};

/// One row a line, with commas between its cells.
std::string text_of(const Rows& rows);

}  // namespace kvgraft::knowledge
