#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::knowledge::tables {

enum class Dialect { Sqlite, Postgres };

/// Words, numbers, placeholders, quoted texts, "::" and single marks, as views into `sql` and
/// without the comments.
std::vector<std::string_view> tokens_of(std::string_view sql, Dialect dialect = Dialect::Sqlite);

/// A string or a name without its quotes.
std::string unquoted(std::string_view token);
/// The inverse.
std::string in_quotes(std::string_view text, char quote);

}  // namespace kvgraft::knowledge::tables
