#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "solutions/combine.h"
#include "solutions/solutions.h"

namespace kvgraft::knowledge::solutions {
namespace {

std::string describe_change(const Json& was, const Json& now) {
  const std::string before = was.at("answer");
  const std::string after = now.at("answer");
  if (before == after) return "";
  return fmt::format("changed its answer from {:?} to {:?}", excerpt(before), excerpt(after));
}

}  // namespace

Kind kind() {
  return {.type = EntryKind::Solution,
          .table = "solutions",
          .schema = schema(),
          .migrations = {{.format = 3, .sql = wordings_schema(), .then = reindex}},
          .content = content,
          .put_content = put_content,
          .owners = owners,
          .erase = erase,
          .reindex = reindex,
          .problems = problems,
          .has_stale_index = has_stale_index,
          .describe_change = describe_change,
          .combine = combine};
}

}  // namespace kvgraft::knowledge::solutions
