#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/knowledge.h"
#include "tables/sql_tokens.h"

namespace kvgraft::knowledge {

/// A column, or a value that is worked out from the columns of one table.
struct Column {
  std::string table;
  std::string expression;  ///< In SQL.

  auto operator<=>(const Column&) const = default;
};

/// The values of a query's placeholders, by their names without the colon.
using Bindings = std::map<std::string, Cell, std::less<>>;

/// What is known of a query before it runs.
struct QueryShape {
  std::vector<std::string> names;  ///< Of the columns of its result.
  std::set<Column> read;           ///< The columns that it names.
  bool reads_a_table = false;
};

namespace tables {

inline constexpr size_t kMaxResultBytes = size_t{16} << 20;

/// A database that can only be read, and only for the time that its `Limits` allow each query.
class Backend {
 public:
  struct Listed {
    Column column;
    std::string name;
    std::string type;  ///< If the database enforces one.
    /// Whether it may hold names, and costs little enough to search for one.
    bool is_searchable = true;
  };
  using Take = std::function<void(std::vector<Cell>)>;

  virtual ~Backend() = default;

  virtual Dialect dialect() const = 0;
  /// Gives each row of one SELECT to `take`. Without that, it only checks the query. Throws
  /// InvalidInput with the cause, which starts with "timeout" if time ran out.
  virtual QueryShape run(std::string_view sql, const Bindings& values, const Take& take) = 0;
  virtual std::vector<Listed> columns() = 0;
  /// Whether what was read is void, as the database changed with no lock to keep it from that.
  virtual bool is_outdated() const { return false; }
};

/// Throws InvalidInput unless the tokens are one statement, which opens as a SELECT may.
void require_one_select(std::span<const std::string_view> tokens);
/// The value of the placeholder ":name". Throws InvalidInput.
const Cell& value_for(std::string_view placeholder, const Bindings& values);
[[noreturn]] void fail_for_time(double seconds);

}  // namespace tables
}  // namespace kvgraft::knowledge
