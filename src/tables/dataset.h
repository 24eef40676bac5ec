#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/knowledge.h"
#include "sandbox/sandbox.h"
#include "tables/backend.h"

namespace kvgraft::knowledge {

class NameFinder;
class Session;
namespace tables {
struct TypedTable;
}  // namespace tables

/// Those that any program or query of this call runs under.
Limits limits_of(Session& session);

/// What a model must know to write a query.
struct Schema {
  std::string dialect;  ///< As "SQLite".
  std::string tables;
};

/// What is attached, as tables that can only be read. A SQLite file is opened where it is, a URL is
/// a database on a PostgreSQL server, and any other file is read through its typed copy; see
/// copy.h. For one thread at a time.
class Dataset {
 public:
  static constexpr size_t kMaxRows = 10'000;

  /// Throws NotFound if the file is gone, and InvalidInput if it holds no table or cannot be read.
  Dataset(std::filesystem::path path, Limits limits);
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  ~Dataset();

  struct Result : QueryShape {
    Rows rows;
    std::string error;               ///< Empty on success.
    std::vector<std::string> notes;  ///< On the rows and cells that it read, and were left out.
    bool is_retyped = false;         ///< It saw other rows or spellings than the file has.
  };
  /// Runs one SELECT, with a value for each of its placeholders, within the limit of time.
  Result query(std::string_view sql, const Bindings& values = {});
  /// The columns that a query names. It does not run, and has none if it could not.
  std::set<Column> read_by(std::string_view sql, const Bindings& values = {});

  /// Those that may hold names.
  std::vector<Column> searchable_columns();
  /// Only `with_samples` has any of the data.
  Schema describe(bool with_samples = false);
  /// What the user should know of how it is read, one sentence each.
  std::vector<std::string> report() const;
  /// Empty unless it is read through a copy.
  const std::vector<tables::TypedTable>& typed_tables() const { return typed_; }

  /// Whether its expression can be worked out from its table.
  bool has(const Column& column);
  /// In any ASCII letter case, unless `exactly`.
  bool holds(const Column& column, std::string_view text, bool exactly = false);
  /// Whether this share of the values of `part` is in `whole` too, so that both name like things.
  bool includes(const Column& whole, const Column& part, double share = 0.9);
  /// Offers each text in the column, however many there are. A copy keeps them in a list, so that
  /// the next time costs little. Throws InvalidInput, also if the column's table has no rows.
  void offer_texts(const Column& column, NameFinder& finder);

 private:
  void open();
  Result run(std::string_view sql, const Bindings& values);
  /// Whether a query of our own gives a row.
  bool finds(const std::string& sql, const Bindings& values = {});
  bool is_postgres() const { return backend_->dialect() == tables::Dialect::Postgres; }
  std::string table_of(const Column& column) const;
  /// The column's values, as texts that compare with any other's.
  std::string values_of(const Column& column) const;

  std::filesystem::path path_;
  Limits limits_;
  std::unique_ptr<tables::Backend> backend_;
  std::vector<tables::TypedTable> typed_;
  std::filesystem::path prefix_;  // As in Copy.
};

}  // namespace kvgraft::knowledge
