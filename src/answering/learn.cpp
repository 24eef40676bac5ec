#include "answering/learn.h"

#include <algorithm>
#include <map>

#include "answering/router.h"
#include "base/cancel.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "solutions/answers.h"
#include "solutions/prompts.h"
#include "solutions/solver.h"
#include "solutions/tasks.h"
#include "solutions/verifier.h"

namespace kvgraft::knowledge {
namespace {

/// With fewer tokens left than this, a draft would only be cut off.
constexpr size_t kUsefulTokens = 24;

uint64_t cost_of(const Usage& usage) { return usage.computed_tokens + usage.decoded_tokens; }

class Learner {
 public:
  Learner(Session& session, const Task& task, const LearnOptions& options)
      : session_(session),
        task_(checked(task)),
        options_(options),
        limits_{.cancel = session.request().cancel} {
    task_.answer = expected_answer(task_.answer);
    result_.id = task_.id.empty() ? default_id(solution_key(task_.question)) : task_.id;
  }

  Learned run() && {
    try {
      result_.status = find_solution();
    } catch (const Error&) {
      if (!session_.cancelled()) throw;
    }
    if (solution_) deposit(*solution_);
    throw_if_cancelled(limits_.cancel);
    if (!result_.entry.empty()) result_.reason.clear();
    if (!refuted_.empty() && refuted_ != result_.entry) {
      result_.reason +=
          fmt::format("{0}{1} fails this check but is still recalled, until `kvgraft rm {1}`",
                      result_.reason.empty() ? "" : "; ", refuted_);
    }
    return std::move(result_);
  }

 private:
  LearnStatus find_solution() {
    if (is_known()) return LearnStatus::Known;
    if (has_other_program_ && old_->checked_by_command && options_.verify_with.empty()) {
      result_.reason =
          fmt::format("a command checked {}, so another program needs --verify-with too", old_->id);
      return LearnStatus::Unverifiable;
    }
    if (task_.answer.empty() && task_.test.empty() && options_.verify_with.empty()) {
      result_.reason = "it has no answer and no test, and no checker was named";
      return LearnStatus::Unverifiable;
    }
    if (!task_.program.empty()) {
      if (!passes(task_.program, "ready", "")) return LearnStatus::Rejected;
      if (!is_replaced_later()) return LearnStatus::Deposited;
      solution_.reset();
      refuted_.clear();
      result_.entry = old_->id;
      return LearnStatus::Known;
    }
    if (!options_.solve) {
      result_.reason = "it has no ready program";
      return LearnStatus::Unsolved;
    }
    // Without a sandbox this throws, before any token is spent.
    Python(limits_).analyse("");
    const bool solved =
        adapt() || solve(*own_solver(session_), false) ||
        (!options_.teacher.empty() && solve(*teacher_solver(session_, options_), true));
    return solved ? LearnStatus::Deposited : LearnStatus::Unsolved;
  }

  /// A task is not known if its deposit fails its checks, or if it brings another program. A new
  /// solution replaces the old if their questions are the very same, and else stands beside it.
  bool is_known() {
    old_ = solutions::find(session_.library(), task_.question).solution;
    if (!old_) return false;
    Solution updated = *old_;
    updated.task = with_checks_of(task_, old_->task);
    if (updated.owner() != old_->owner() || !options_.verify_with.empty() ||
        (!task_.answer.empty() && task_.answer != old_->task.answer)) {
      const Verdict verdict = verify(with_checks_of(old_->task, task_), old_->task.program,
                                     options_.verify_with, limits_);
      if (!verdict.passed()) {
        log::warn("{} is deposited for this question but fails its new check: {}", old_->id,
                  verdict.reason);
        refuted_ = old_->id;
        return false;
      }
    }
    if (!task_.program.empty() && whole_program(task_, task_.program) != old_->task.program) {
      // The task takes on the old checks, so that no evidence is lost.
      has_other_program_ = true;
      task_ = with_checks_of(old_->task, task_);
      return false;
    }
    result_.entry = old_->id;
    updated.checked_by_command |= !options_.verify_with.empty();
    if (!old_->prints_answer() && updated.prints_answer()) updated.answer = updated.task.answer;
    if (updated.owner() != old_->owner() ||
        updated.checked_by_command != old_->checked_by_command) {
      solution_ = std::move(updated);
    }
    return true;
  }

  /// Whether a later task of the batch has the deposit's program, and so would undo a replacement.
  bool is_replaced_later() const {
    return old_ && std::ranges::any_of(options_.later_tasks, [&](const Task& later) {
             return trim(later.question) == task_.question &&
                    whole_program(later, later.program) == old_->task.program;
           });
  }

  bool adapt() {
    const Routed routed = route_to_solution(session_.library(), task_.question);
    if (routed.solutions.empty() || routed.match == Match::Exact) return false;
    if (routed.match == Match::SameWording) {
      for (const Solution& solution : routed.solutions) {
        const Rebinding::Result rebound = Rebinding(solution, task_.question, limits_).run();
        if (rebound.answer && passes(rebound.program, "rebound", solution.model)) return true;
      }
    }
    const std::unique_ptr<Solver> solver = own_solver(session_);
    const Draft draft =
        solver->write(adapt_dialogue(routed.solutions.front(), task_), 0, options_.token_budget);
    return passes(draft, "adapted", *solver);
  }

  bool solve(Solver& solver, bool is_teacher) {
    Library& library = session_.library();
    const bool remembered = solver.is_repeatable() && options_.verify_with.empty();
    if (remembered && solutions::has_failed(library, attempt_hash(solver))) {
      result_.reason = fmt::format("{} failed on it before, with the same effort", solver.name());
      return false;
    }
    const Dialogue fresh = solve_dialogue(task_);
    Dialogue dialogue = fresh;
    size_t spent = is_teacher ? 0 : result_.usage.decoded_tokens;
    for (int seed = 0; seed <= options_.samples; ++seed) {
      if (seed > 0 && spent + kUsefulTokens > options_.token_budget) break;
      if (spent >= options_.token_budget) break;
      const Draft draft = solver.write(dialogue, seed, options_.token_budget - spent);
      spent += draft.usage.decoded_tokens;
      if (passes(draft, is_teacher ? "teacher" : seed == 0 ? "greedy" : "sampled", solver)) {
        return true;
      }
      // A model that is shown its mistake tends to stay near it, so every other try starts afresh.
      const bool feed_back = seed % 2 == 0 && !draft.cut_off;
      dialogue = feed_back ? retry_dialogue(fresh, draft.code, feedback_) : fresh;
    }
    if (remembered) solutions::note_failure(library, attempt_hash(solver));
    return false;
  }

  /// Names all that decides how a solver's tries go.
  std::string attempt_hash(Solver& solver) const {
    Sha256 hash;
    hash.field(version()).field(solver.name());
    hash.field(task_.question).field(task_.answer).field(task_.test).field(task_.entry_point);
    hash.field(fmt::format("{} {} {}", options_.samples, options_.token_budget,
                           session_.options().model.context));
    return to_hex(hash.finish());
  }

  bool passes(const Draft& draft, std::string_view rung, Solver& solver) {
    spend(draft.usage);
    log::debug("{}, {}:{}", result_.id, rung, draft.code);
    if (!draft.cut_off) return passes(draft.code, rung, solver.name());
    if (result_.reason.empty()) result_.reason = "the program was cut off";
    return false;
  }

  bool passes(std::string_view code, std::string_view rung, const std::string& model) {
    const std::string program = whole_program(task_, code);
    const auto [tried, is_new] = verdicts_.try_emplace(program);
    if (is_new) tried->second = verify(task_, program, options_.verify_with, limits_);
    const Verdict& verdict = tried->second;
    result_.reason = verdict.reason;
    feedback_ = verdict.feedback;
    if (!verdict.passed()) return false;

    solution_ = {.task = task_,
                 .answer = task_.answer.empty() ? verdict.answer : task_.answer,
                 .checked_by_command = !options_.verify_with.empty(),
                 .rung = std::string(rung),
                 .model = model,
                 .tokens_spent = cost_of(result_.usage)};
    solution_->task.program = program;
    return true;
  }

  void deposit(Solution& solution) {
    sqlite::Transaction transaction(session_.library().database());
    const std::vector<std::string> stale = solutions::put(session_.library(), solution);
    transaction.commit();
    result_.entry = solution.id;
    if (result_.status == LearnStatus::Deposited) result_.rung = solution.rung;
    if (has_other_program_ && old_->id == solution.id) {
      log::info("replaced the program of {}", solution.id);
    } else if (has_other_program_) {
      log::warn("{} has the same question, and is still recalled", old_->id);
    }
    session_.forget(stale);
    if (!options_.lazy && !session_.cancelled()) capture(solution);
  }

  void capture(const Solution& solution) {
    Runtime& runtime = session_.runtime();
    Request request = request_for(runtime, deposit_dialogue(solution), session_.request());
    request.max_tokens = 0;
    if (request.prompt.tokens.size() >= runtime.model().context) {
      log::warn("{} is longer than the context, so it can be recalled but not grafted",
                solution.id);
    } else if (session_.has_room(request.prompt.tokens.size())) {
      spend(runtime.generate(request).usage);
    }
  }

  void spend(const Usage& usage) {
    result_.usage += usage;
    session_.library().charge({.tokens_spent = cost_of(usage)});
  }

  Session& session_;
  Task task_;
  const LearnOptions& options_;
  Limits limits_;
  Learned result_;
  std::optional<Solution> solution_;
  std::optional<Solution> old_;     // What was deposited for this question before.
  bool has_other_program_ = false;  // That deposit passes, and the task brings another program.
  std::string refuted_;             // The id of the deposit that fails the task's checks.
  std::map<std::string, Verdict> verdicts_;  // Of the programs tried so far.
  std::string feedback_;                     // On the last of them.
};

}  // namespace

Learned learn(Session& session, const Task& task, const LearnOptions& options) {
  return Learner(session, task, options).run();
}

}  // namespace kvgraft::knowledge
