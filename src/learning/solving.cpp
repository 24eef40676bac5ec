#include "learning/solving.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "deposits/storage.h"
#include "learning/local_solver.h"
#include "learning/prompts.h"
#include "learning/reply.h"
#include "learning/teacher.h"
#include "learning/tries.h"
#include "learning/vote.h"
#include "tables/dataset.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

Vote vote_of(std::span<const Submission> submissions, bool passed_only) {
  Vote votes(submissions.size());
  for (const Submission& one : submissions) {
    const bool counts = !one.verdict.answer.empty() && (one.verdict.passed() || !passed_only);
    votes.add(counts ? std::optional(one.verdict.answer) : std::nullopt);
  }
  return votes;
}

}  // namespace

Solving::Solving(Session& session, const Task& task, const LearnOptions& options,
                 const Limits& limits, std::function<Verdict(std::string_view)> check)
    : session_(session),
      task_(task),
      options_(options),
      limits_(limits),
      check_(std::move(check)) {}

std::optional<Submission> Solving::adapt(const Deposit& example) {
  const std::unique_ptr<Solver> solver = local_solver(session_, "", options_.watch);
  // A program that is several times as long as its example is no adaptation.
  const size_t tokens = std::min({std::max<size_t>(512, example.body.code.size()),
                                  options_.token_budget, options_.tokens_a_try});
  const Draft draft = solver->write({adapt_dialogue(example, task_), 0, tokens});
  spend(draft.usage);
  const Submission& submission = submit(draft, "adapted", *solver);
  return submission.verdict.passed() ? std::optional(submission) : std::nullopt;
}

std::optional<Submission> Solving::solve(std::vector<Task> examples) {
  examples_ = std::move(examples);
  const auto has_passed = [&](size_t /*first*/) {
    return !submissions_.empty() && submissions_.back().verdict.passed();
  };
  climb(has_passed, options_.verify_with.empty() && limits_.file.empty());
  return has_passed(0) ? submissions_.back() : reached_;
}

std::optional<Submission> Solving::find_agreement() {
  std::optional<Submission> agreed;
  const auto agree = [&](size_t first) {
    const std::span ours = std::span(submissions_).subspan(first);
    const Vote votes = vote_of(ours, true);
    const bool is_last = std::cmp_greater(ours.size(), options_.samples);
    if (votes.is_confident() || (is_last && votes.votes() > 1 && 2 * votes.votes() > ours.size())) {
      agreed = ours[votes.winner()];
      agreed->verdict.reason = fmt::format("{} of {} programs agree on {}", votes.votes(),
                                           ours.size(), excerpt(agreed->verdict.answer));
    }
    return agreed.has_value();
  };
  climb(agree, true);
  return agreed;
}

void Solving::climb(const std::function<bool(size_t first)>& is_enough, bool remembers_failure) {
  for (const bool is_teacher : {false, true}) {
    if (is_teacher && options_.teacher.empty()) return;
    const std::unique_ptr<Solver> solver = teacher_solver(
        session_, is_teacher ? options_.teacher : "", options_.teacher_model, options_.watch);
    const bool remembers =
        remembers_failure && solver->is_local() && options_.watch.journal.empty();
    if (remembers && deposits::has_failed(session_.library(), attempt_hash(*solver))) {
      last_obstacle_ = fmt::format(
          "{} failed on it before, with the same effort; see --token-budget", solver->name());
      continue;
    }
    const size_t first = submissions_.size();
    try_solver(*solver, is_teacher, [&] { return is_enough(first); });
    if (is_enough(first)) return;
    if (remembers && !reached_) deposits::note_failure(session_.library(), attempt_hash(*solver));
  }
}

void Solving::try_solver(Solver& solver, bool is_teacher, const std::function<bool()>& is_enough) {
  const Schema schema =
      wants_a_query() ? Dataset(limits_.file, limits_).describe(solver.is_local()) : Schema();
  const auto pose = [&](bool reasons) {
    if (wants_a_query()) return query_dialogue(schema, examples_, task_.question);
    return reasons ? reasoning_dialogue(task_) : solve_dialogue(task_);
  };
  const auto react = [&](uint32_t seed, const Draft& draft) -> Reaction {
    const Submission& one = submit(draft,
                                   is_teacher  ? "teacher"
                                   : seed == 0 ? "greedy"
                                               : "sampled",
                                   solver);
    return {.is_enough = is_enough(),
            .mistake = one.code.empty() ? draft.reply
                                        : fenced(one.code, wants_a_query() ? "sql" : "python"),
            .feedback = trim(draft.reply).empty() ? "" : one.verdict.feedback};
  };
  const size_t spent = is_teacher ? 0 : std::min(usage_.decoded_tokens, options_.token_budget);
  keep_trying(
      solver,
      {options_.samples, options_.token_budget - spent, options_.tokens_a_try, options_.reasoning},
      pose, react, [this](const Usage& usage) { spend(usage); });
}

const Submission& Solving::submit(const Draft& draft, std::string_view rung, Solver& solver) {
  log::debug("{}: {}", rung, draft.reply);
  has_lost_a_reply_ |= draft.is_lost;
  last_obstacle_ = draft.failure;
  Submission best{.verdict = Verdict{.reason = draft.failure},
                  .rung = std::string(rung),
                  .model = solver.name()};
  if (draft.failure.empty()) {
    const char* lack = wants_a_query() ? "the reply has no query" : "the reply has no program";
    best.verdict = {.reason = lack, .feedback = lack};
    // A reply may also show how its code is used, or a first thought. The longest is the one to
    // mend.
    for (std::string& code :
         code_in(draft.reply, wants_a_query() ? Language::Sql : Language::Python)) {
      Verdict verdict = check_(code);
      if (!verdict.passed() && code.size() <= best.code.size()) continue;
      best.code = std::move(code);
      best.verdict = std::move(verdict);
      if (best.verdict.passed()) break;
    }
  }
  if (!best.verdict.passed()) note_answer(draft.boxed, best);
  if (best.verdict.answer.empty() && !draft.boxed.empty())
    best.verdict.answer = plain_answer(draft.boxed);
  return submissions_.emplace_back(std::move(best));
}

void Solving::note_answer(std::string_view boxed, const Submission& submission) {
  if (reached_ || task_.answer.empty() || !task_.test.empty() || !limits_.file.empty()) return;
  const std::string& printed = submission.verdict.answer;
  const auto is_right = [&](std::string_view one) {
    return !one.empty() && check_answer(task_, "", one, limits_).passed();
  };
  // A boxed answer counts only if the reply's own code gives no other.
  const bool is_worked_out = submission.verdict.is_worked_out;
  if (!is_worked_out && !(is_right(boxed) && (printed.empty() || is_right(printed)))) return;
  const std::string answer(is_worked_out ? printed : boxed);
  Verdict verdict{.kind = Verdict::Kind::Pass, .answer = answer};
  if (!options_.verify_with.empty())
    verdict = ask_command(options_.verify_with, task_, "", answer, limits_);
  if (verdict.passed()) reached_ = {"", verdict, submission.rung, submission.model};
}

std::optional<Submission> Solving::best() const {
  if (const Vote votes = vote_of(submissions_, false); votes.votes() > 0) {
    // Of those that agree, a teacher's is the better one.
    const std::string& answer = submissions_[votes.winner()].verdict.answer;
    const auto last =
        std::ranges::find_if(submissions_ | std::views::reverse, [&](const Submission& one) {
          return votes.votes() == 1 ? !one.verdict.answer.empty()
                                    : same_answer(answer, one.verdict.answer);
        });
    return *last;
  }
  for (const Submission& one : submissions_ | std::views::reverse) {
    if (!one.code.empty()) return one;
  }
  return std::nullopt;
}

std::string Solving::cause() const {
  const std::optional<Submission> one = best();
  std::string reason = one                    ? one->verdict.reason
                       : submissions_.empty() ? ""
                                              : submissions_.back().verdict.reason;
  if (reason.empty() || reason == last_obstacle_) return last_obstacle_;
  return last_obstacle_.empty() ? reason : fmt::format("{}; then {}", reason, last_obstacle_);
}

/// Names all that decides how a solver's tries go.
std::string Solving::attempt_hash(Solver& solver) const {
  Sha256 hash;
  hash.field(version()).field(solver.name()).field(to_string(options_.reasoning));
  hash.field(task_.question).field(task_.answer).field(task_.test).field(task_.entry_point);
  hash.field(fmt::format("{} {} {} {}", options_.samples, options_.token_budget,
                         options_.tokens_a_try, session_.options().model.context));
  return to_hex(hash.finish());
}

void Solving::spend(const Usage& usage) {
  usage_ += usage;
  session_.library().charge({.tokens_spent = usage.computed_tokens + usage.decoded_tokens});
}

}  // namespace kvgraft::knowledge
