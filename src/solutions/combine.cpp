#include "solutions/combine.h"

#include <map>
#include <nlohmann/json.hpp>

namespace kvgraft::knowledge::solutions {
namespace {

/// What a deposit has been told of one question. At most one of these is set.
struct Ruling {
  std::optional<Wording> confirmed;
  bool rejected = false;

  bool operator==(const Ruling&) const = default;
};

/// By the hash of each question.
std::map<std::string, Ruling> rulings_of(const Solution& solution) {
  std::map<std::string, Ruling> rulings;
  for (const Wording& wording : solution.wordings) {
    rulings[question_hash(wording.question)].confirmed = wording;
  }
  for (const auto& [hash, question] : solution.rejected) rulings[hash].rejected = true;
  return rulings;
}

}  // namespace

void date_feedback(Solution& now, const Solution& before, int64_t time_ms) {
  now.feedback_ms = before.feedback_ms;
  std::map<std::string, Ruling> old = rulings_of(before);
  for (const auto& [question, ruling] : rulings_of(now)) {
    const auto was = old.extract(question);
    if (!was || was.mapped() != ruling) now.feedback_ms[question] = time_ms;
  }
  for (const auto& [question, withdrawn] : old) now.feedback_ms[question] = time_ms;
}

Json combine(const Json& later, const Json& earlier) {
  Solution kept = solution_from_json(later);
  const Solution other = solution_from_json(earlier);
  const bool same_answer = kept.digest() == other.digest();
  bool changed = same_answer && other.confirmed && !kept.confirmed;
  kept.confirmed |= changed;

  std::map<std::string, Ruling> rulings = rulings_of(other);
  for (const auto& [question, time_ms] : other.feedback_ms) {
    const auto ours = kept.feedback_ms.find(question);
    if (ours != kept.feedback_ms.end() && ours->second >= time_ms) continue;
    // A wording was paired with one program's values, and to reject a deposit's own question is to
    // reject its answer. Neither says anything of another answer.
    const Ruling& ruling = rulings[question];
    const bool carries_over = question != question_hash(kept.task.question) &&
                              (ruling.rejected || (kept.is_text() && other.is_text()));
    if (!same_answer && !carries_over) continue;

    kept.rejected.erase(question);
    std::erase_if(kept.wordings, [&](const Wording& wording) {
      return question_hash(wording.question) == question;
    });
    if (ruling.confirmed) kept.wordings.push_back(*ruling.confirmed);
    if (ruling.rejected) kept.rejected[question];
    kept.feedback_ms[question] = time_ms;
    changed = true;
  }
  return changed ? json_of(kept) : later;
}

}  // namespace kvgraft::knowledge::solutions
