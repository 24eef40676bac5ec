#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "solutions/combine.h"
#include "solutions/solutions.h"

namespace kvgraft::knowledge::solutions {
namespace {

// A record with feedback now travels without the rejected questions. As a later version, it
// replaces the one in a bucket that has them.
constexpr std::string_view kFeedbackByHash = R"sql(
UPDATE entries SET updated_ms = updated_ms + 1, hash = NULL
  WHERE row IN (SELECT entry FROM solutions WHERE instr(content, '"feedback_ms":'));
)sql";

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
          .migrations = {{.format = 3, .sql = wordings_schema(), .then = reindex},
                         {.format = 5, .sql = std::string(kFeedbackByHash)}},
          .content = content,
          .put_content = put_content,
          .owners = owners,
          .texts = texts,
          .erase = erase,
          .reindex = reindex,
          .problems = problems,
          .forget_prompts = forget_prompts,
          .has_stale_index = has_stale_index,
          .describe_change = describe_change,
          .combine = combine};
}

}  // namespace kvgraft::knowledge::solutions
