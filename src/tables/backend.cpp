#include "tables/backend.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::tables {

void require_one_select(std::span<const std::string_view> tokens) {
  while (!tokens.empty() && tokens.back() == ";") tokens = tokens.first(tokens.size() - 1);
  if (tokens.empty() || !is_one_of(fold_case(tokens[0]), "select with values table (") ||
      std::ranges::count(tokens, ";") > 0)
    fail(ErrorKind::InvalidInput, "only one SELECT is allowed");
}

const Cell& value_for(std::string_view placeholder, const Bindings& values) {
  const auto value = values.find(placeholder.substr(1));
  if (value == values.end())
    fail(ErrorKind::InvalidInput, "no argument gives a value to its {}", excerpt(placeholder));
  return value->second;
}

void fail_for_time(double seconds) {
  fail(ErrorKind::InvalidInput, "timeout: it ran for more than {} s", seconds);
}

}  // namespace kvgraft::knowledge::tables
