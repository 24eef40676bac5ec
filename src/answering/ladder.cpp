#include "answering/ladder.h"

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

class Ladder {
 public:
  Ladder(Session& session, const Task& task, const LearnOptions& options)
      : session_(session),
        task_(checked(task)),
        options_(options),
        limits_{.cancel = session.request().cancel} {
    task_.answer = expected_answer(task_.answer);
    result_.id = task_.id.empty() ? default_id(solution_key(task_.question)) : task_.id;
  }

  Learned run() && {
    try {
      result_.status = climb();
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
  LearnStatus climb() {
    if (is_known()) return LearnStatus::Known;
    if (rival_ && rival_->checked_by_command && options_.verify_with.empty()) {
      result_.reason = fmt::format(
          "a command checked {}, so another program needs --verify-with too", rival_->id);
      return LearnStatus::Unverifiable;
    }
    if (task_.answer.empty() && task_.test.empty() && options_.verify_with.empty()) {
      result_.reason = "it has no answer and no test, and no checker was named";
      return LearnStatus::Unverifiable;
    }
    if (!task_.program.empty()) {
      return passes(task_.program, "ready", "") ? LearnStatus::Deposited : LearnStatus::Rejected;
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
    const std::optional<Solution> old =
        solutions::find(session_.library(), task_.question).solution;
    if (!old) return false;
    const bool nothing_new =
        (task_.answer.empty() || task_.answer == old->task.answer) &&
        (task_.test.empty() || task_.test == old->task.test) &&
        (task_.entry_point.empty() || task_.entry_point == old->task.entry_point) &&
        options_.verify_with.empty();
    if (!nothing_new) {
      const Verdict verdict = verify(task_, old->task.program, options_.verify_with, limits_);
      if (!verdict.passed()) {
        log::warn("{} is deposited for this question but fails its new check: {}", old->id,
                  verdict.reason);
        refuted_ = old->id;
        return false;
      }
    }
    if (task_.program.empty() || whole_program(task_, task_.program) == old->task.program) {
      result_.entry = old->id;
      return true;
    }
    // The task takes on the old checks that it lacks, so that no evidence is lost.
    rival_ = old;
    if (task_.answer.empty()) task_.answer = old->task.answer;
    if (task_.test.empty()) task_.test = old->task.test;
    if (task_.entry_point.empty()) task_.entry_point = old->task.entry_point;
    return false;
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
        solver->write(adapt_script(routed.solutions.front(), task_), 0, options_.token_budget);
    return passes(draft, "adapted", *solver);
  }

  bool solve(Solver& solver, bool is_teacher) {
    Library& library = session_.library();
    const bool remembered = solver.is_repeatable() && options_.verify_with.empty();
    if (remembered && solutions::has_failed(library, attempt_hash(solver))) {
      result_.reason = fmt::format("{} failed on it before, with the same effort", solver.name());
      return false;
    }
    const Script fresh = solve_script(task_);
    Script script = fresh;
    size_t spent = is_teacher ? 0 : result_.usage.decoded_tokens;
    for (int seed = 0; seed <= options_.samples; ++seed) {
      if (seed > 0 && spent + kUsefulTokens > options_.token_budget) break;
      if (spent >= options_.token_budget) break;
      const Draft draft = solver.write(script, seed, options_.token_budget - spent);
      spent += draft.usage.decoded_tokens;
      if (passes(draft, is_teacher ? "teacher" : seed == 0 ? "greedy" : "sampled", solver)) {
        return true;
      }
      // A model that is shown its mistake tends to stay near it, so every other try starts afresh.
      const bool feed_back = seed % 2 == 0 && !draft.cut_off;
      script = feed_back ? retry_script(fresh, draft.code, feedback_) : fresh;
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
    if (is_new) tried->second = judge(program);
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

  Verdict judge(const std::string& program) const {
    if (rival_ && !rival_->task.test.empty() && rival_->task.test != task_.test) {
      Verdict on_old_tests = verify(rival_->task, program, "", limits_);
      if (!on_old_tests.passed()) return on_old_tests;
    }
    return verify(task_, program, options_.verify_with, limits_);
  }

  void deposit(Solution& solution) {
    sqlite::Transaction transaction(session_.library().database());
    const std::vector<std::string> stale = solutions::put(session_.library(), solution);
    transaction.commit();
    result_.entry = solution.id;
    result_.rung = solution.rung;
    if (rival_ && rival_->id == solution.id) log::info("replaced the program of {}", solution.id);
    if (rival_ && rival_->id != solution.id)
      log::warn("{} has the same question, and is still recalled", rival_->id);
    session_.forget(stale);
    if (!options_.lazy && !session_.cancelled()) capture(solution);
  }

  void capture(const Solution& solution) {
    Runtime& runtime = session_.runtime();
    Request request = request_for(runtime, deposit_script(solution), session_.request());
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
  std::optional<Solution> rival_;  // The deposit that passes, where the task has another program.
  std::string refuted_;            // The id of the deposit that fails the task's checks.
  std::map<std::string, Verdict> verdicts_;  // Of the programs tried so far.
  std::string feedback_;                     // On the last of them.
};

}  // namespace

Learned learn(Session& session, const Task& task, const LearnOptions& options) {
  return Ladder(session, task, options).run();
}

}  // namespace kvgraft::knowledge
