#pragma once

#include <filesystem>
#include <functional>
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

struct sqlite3;

namespace kvgraft::knowledge {

struct Table;

/// A column, or a value that is worked out from the columns of one table.
struct Column {
  std::string table;
  std::string expression;  ///< In SQL.

  auto operator<=>(const Column&) const = default;
};

/// The values of a query's placeholders, by their names without the colon.
using Bindings = std::map<std::string, Cell, std::less<>>;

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
    std::vector<std::string> names;  ///< Of the columns of `rows`.
    std::string error;               ///< Empty on success.
    std::set<Column> read;           ///< The columns that the query names.
    bool reads_a_table = false;
  };
  /// Runs one SELECT, with a value for each of its placeholders, within the limit of CPU time.
  Result query(std::string_view sql, const Bindings& values = {});

  std::vector<Column> columns();
  /// The tables and their columns, one table a line, for a model to read.
  std::string describe();

  /// Whether its expression can be worked out from its table.
  bool has(const Column& column);
  /// In any ASCII letter case, unless `exactly`.
  bool holds(const Column& column, std::string_view text, bool exactly = false);
  /// Whether this share of the values of `part` is in `whole` too, so that both name like things.
  bool includes(const Column& whole, const Column& part, double share = 0.9);
  /// Visits each different text in the column, however many there are. Throws InvalidInput.
  void for_each_text(const Column& column, const std::function<void(std::string_view)>& visit);

 private:
  void open();
  /// Gives each row to `take` if there is one, and then keeps none.
  Result run(std::string_view sql, const Bindings& values,
             const std::function<void(const std::vector<Cell>&)>& take = nullptr);
  void load(const Table& table);
  void lock_down();

  std::filesystem::path path_;
  std::optional<std::filesystem::file_time_type> closed_since_;  // See `sqlite::closed_since`.
  Limits limits_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  double deadline_ = 0;
  std::set<Column> read_;
  bool has_read_ = false;
};

/// One row a line, with commas between its cells.
std::string text_of(const Rows& rows);

/// Whether `rows` are the answer that a task expects. A list may have commas or lines between its
/// items, which may be in any order.
bool same_rows(std::string_view expected, const Rows& rows);

}  // namespace kvgraft::knowledge
