#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "kvgraft/knowledge.h"
#include "tables/cells.h"
#include "tables/data_rows.h"
#include "tables/grid.h"

namespace kvgraft::knowledge::tables {

/// What a query does with a column. Each takes more for granted than the one before.
enum class Use { Shown, Matched, Ordered, Computed };

struct TypedColumn {
  enum class Type {
    Text,     ///< Compared in any letter case.
    Code,     ///< Text that is compared exactly, as "aB3x" must be.
    Figures,  ///< Numbers whose spelling matters, as that of 007 or 250.10. They are kept as text.
    Whole,
    Real,
    Truth,   ///< 1 and 0.
    Moment,  ///< ISO text.
  };

  std::string name;
  Type type = Type::Text;
  std::string holds;  ///< The type for people, as "numbers in €".
  bool is_ascii = true;
  bool has_numbers = false;   ///< Some of a text's cells are numbers.
  bool is_respelled = false;  ///< SQL sees something other than what the file has.

  char decimal_mark = '.';
  std::string unit;
  Moment::Order order = Moment::Order::Any;

  /// Any further use would give a wrong result, for the reason in `doubt`.
  Use most = Use::Computed;
  std::string doubt;
  bool is_unclear = false;  ///< The doubt is about some cells, and the user can mend it.

  std::vector<std::string> notes;    ///< On cells that are not taken as they stand.
  std::vector<std::string> samples;  ///< Its first different texts.

  /// Null for what is no value of its type.
  Cell read(Grid::Field field) const;
};

struct TypedTable {
  std::string name;
  size_t rows = 0;
  std::vector<TypedColumn> columns;
  std::vector<std::string> notes;  ///< As in DataRows.
  bool is_prose = false;           ///< It is mostly sentences, and has nothing to add up.
};

/// Decides the type of each column, from all of its cells.
TypedTable type_columns(const Grid& grid, const DataRows& data, const std::stop_token& cancel = {});

/// Orders two texts without regard to letter case or width, in any script.
int compare_caseless(std::string_view one, std::string_view other);

}  // namespace kvgraft::knowledge::tables
