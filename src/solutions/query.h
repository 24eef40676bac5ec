#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "solutions/dataset.h"
#include "solutions/pairing.h"
#include "solutions/solution.h"

/// Deposited SQL: which of its literals come from the question, and how others take their place.
namespace kvgraft::knowledge {

/// The values of `question` that `sql` has as strings.
std::vector<TextParameter> query_parameters(std::string_view question, std::string_view sql,
                                            Dataset& data);

/// The query without its parameters' values. Queries that differ in those alone have one shape.
std::string query_shape(const Solution& solution);

struct BoundQuery {
  std::string sql;  ///< With a placeholder for each value that changed.
  std::vector<Cell> values;
  std::string doubt;  ///< Why the query cannot be trusted with the new values, if it cannot.
};
BoundQuery bind_query(const Solution& solution, const Pairing& pairing);

/// Whether `rows` are the answer that a task expects. A list may have commas or lines between its
/// items, which may be in any order.
bool same_rows(std::string_view expected, const Rows& rows);

}  // namespace kvgraft::knowledge
