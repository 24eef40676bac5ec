#pragma once

#include <string_view>
#include <vector>

#include "sandbox/python.h"
#include "tables/dataset.h"

namespace kvgraft::knowledge {

/// The numbers and strings of a query. A placeholder comes as a string, with its colon.
std::vector<Literal> literals_of_query(std::string_view sql);

/// Where other values of `text` are to be found: in `compared`, an expression on one of the tables
/// that are `read`, or else in those columns. Others that name the same things are added.
std::vector<Column> columns_holding(Dataset& data, std::string_view text, std::string_view compared,
                                    const std::set<Column>& read);

}  // namespace kvgraft::knowledge
