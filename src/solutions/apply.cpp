#include "solutions/apply.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "sandbox/variation.h"
#include "solutions/answers.h"
#include "solutions/query.h"

namespace kvgraft::knowledge {
namespace {

Applied not_applied(const Solution& solution, Applied::Failure failure, std::string_view reason) {
  return {.explanation = fmt::format("Did not use {}: {}.", solution.id, reason),
          .failure = failure};
}

Applied run_query(const Solution& solution, const Pairing& pairing, const Limits& limits) {
  const BoundQuery bound = bind_query(solution, pairing);
  if (!bound.doubt.empty()) return not_applied(solution, Applied::Failure::Misfit, bound.doubt);
  Dataset::Result result = Dataset(solution.path, limits).query(bound.sql, bound.values);
  if (!result.error.empty()) {
    return not_applied(solution, Applied::Failure::NoData,
                       fmt::format("its query fails on {}: {}", solution.file, result.error));
  }
  const std::string values =
      bound.values.empty() ? "" : " with " + excerpt(text_of({bound.values}), 200);
  return {.answer = text_of(result.rows),
          .program = solution.task.sql,
          .explanation =
              fmt::format("Ran the query of {} on {}{}.", solution.id, solution.file, values),
          .rows = std::move(result.rows)};
}

Applied apply_one(const Solution& solution, const Pairing& pairing, const Limits& limits,
                  bool may_run_programs) {
  const bool afresh = runs_afresh(solution);
  if (!afresh && !pairing.changes_anything()) return {solution.answer, solution.code()};
  if (auto lack = lack_of_file(solution)) {
    return {.explanation = *lack, .failure = Applied::Failure::NoData};
  }
  if (solution.is_query()) return run_query(solution, pairing, limits);
  if (may_run_programs) return Rebinding(solution, pairing, limits).run();
  return afresh ? not_applied(solution, Applied::Failure::NoData,
                              "its answer can change, and no program may run here")
                : not_applied(solution, Applied::Failure::Doubt, "no program may run here");
}

}  // namespace

bool runs_afresh(const Solution& solution) {
  return solution.prints_answer() && (!solution.file.empty() || may_vary(solution.task.program));
}

std::optional<std::string> lack_of_file(const Solution& solution) {
  if (std::error_code error;
      solution.file.empty() || std::filesystem::is_regular_file(solution.path, error))
    return std::nullopt;
  return fmt::format("{} reads {}, which {}; attach it with `kvgraft learn --attach FILE`.",
                     solution.id, excerpt(solution.file),
                     solution.path.empty() ? "is not attached here" : "is no longer where it was");
}

Applied apply(const Solution& solution, std::span<const Pairing> pairings, Limits limits,
              bool may_run_programs) try {
  limits.file = solution.path;
  Applied first = apply_one(solution, pairings.front(), limits, may_run_programs);
  for (const Pairing& pairing : pairings.subspan(1)) {
    if (!first.answer) break;
    const Applied other = apply_one(solution, pairing, limits, may_run_programs);
    if (other.answer && !same_answer(*first.answer, *other.answer)) {
      return not_applied(solution, Applied::Failure::Misfit,
                         "it is not clear which of the question's numbers is which");
    }
  }
  return first;
} catch (const Error& error) {
  if (!error.is_bad_input()) throw;
  return not_applied(solution, Applied::Failure::NoData, error.what());
}

}  // namespace kvgraft::knowledge
