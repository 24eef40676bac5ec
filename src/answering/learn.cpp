#include "answering/learn.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "answering/router.h"
#include "base/cancel.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "solutions/answers.h"
#include "solutions/apply.h"
#include "solutions/parameters.h"
#include "solutions/prompts.h"
#include "solutions/query.h"
#include "solutions/search.h"
#include "solutions/solutions.h"
#include "solutions/solver.h"
#include "solutions/tasks.h"
#include "solutions/verifier.h"

namespace kvgraft::knowledge {
namespace {

/// With fewer tokens left than this, a draft would only be cut off.
constexpr size_t kUsefulTokens = 24;
constexpr size_t kExamples = 4;

uint64_t cost_of(const Usage& usage) { return usage.computed_tokens + usage.decoded_tokens; }

class Learner {
 public:
  Learner(Session& session, const Task& task, const LearnOptions& options)
      : session_(session),
        task_(checked(task)),
        options_(options),
        limits_{.cancel = session.request().cancel} {
    if (!options.attach.empty()) limits_.file = attachable(options.attach);
    task_.answer = is_text() ? std::string(trim(task_.answer)) : expected_answer(task_.answer);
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
    if (options_.embed && !result_.entry.empty()) solutions::embed(session_);
    if (!result_.entry.empty()) result_.reason.clear();
    if (!refuted_.empty() && refuted_ != result_.entry) {
      result_.reason +=
          fmt::format("{0}{1} fails this check but is still recalled, until `kvgraft rm {1}`",
                      result_.reason.empty() ? "" : "; ", refuted_);
    }
    return std::move(result_);
  }

 private:
  /// Whether the task is just a text that the user vouches for.
  bool is_text() const {
    return options_.confirmed && !task_.answer.empty() && ready_code(task_).empty() &&
           task_.test.empty();
  }

  static std::string ready_code(const Task& task) {
    if (!task.sql.empty()) return std::string(trim(task.sql));
    return task.program.empty() ? "" : whole_program(task, task.program);
  }

  LearnStatus find_solution() {
    if (!task_.sql.empty() && limits_.file.empty()) {
      result_.reason = "a query needs a file; see --attach";
      return LearnStatus::Rejected;
    }
    solutions::Lookup lookup = solutions::find(session_.library(), task_.question);
    if (lookup.wording == 0) old_ = std::move(lookup.solution);
    if (is_known()) return LearnStatus::Known;
    const std::string ready = ready_code(task_);
    const bool is_vouched_for = is_text() || (options_.confirmed && !ready.empty());
    if (has_other_program_ && old_->checked_by_command && options_.verify_with.empty() &&
        !is_vouched_for) {
      result_.reason =
          fmt::format("a command checked {}, so another program needs --verify-with too", old_->id);
      return LearnStatus::Unverifiable;
    }
    if (task_.answer.empty() && task_.test.empty() && options_.verify_with.empty() &&
        !is_vouched_for) {
      result_.reason = "it has no answer and no test, and no checker was named";
      return LearnStatus::Unverifiable;
    }
    if (is_text() || !ready.empty()) {
      if (!(is_text() ? accept_text() : passes(ready, "ready", ""))) return LearnStatus::Rejected;
      solution_->confirmed = options_.confirmed;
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
    writes_queries_ = !limits_.file.empty() && task_.test.empty();
    // Without a sandbox this throws, before any token is spent.
    if (!writes_queries_) Python(limits_).analyse("");
    const bool solved =
        adapt() || solve(*own_solver(session_), false) ||
        (!options_.teacher.empty() && solve(*teacher_solver(session_, options_), true));
    return solved ? LearnStatus::Deposited : LearnStatus::Unsolved;
  }

  bool accept_text() {
    if (!options_.verify_with.empty()) {
      const Verdict verdict = ask_command(options_.verify_with, task_, "", task_.answer, limits_);
      result_.reason = verdict.reason;
      if (!verdict.passed()) return false;
    }
    solution_ = {.task = task_,
                 .answer = task_.answer,
                 .checked_by_command = !options_.verify_with.empty(),
                 .rung = "ready"};
    return true;
  }

  /// A task is not known if its deposit fails its checks, or if it brings another solution. A new
  /// solution replaces the old if their questions are the very same, and else stands beside it.
  bool is_known() {
    if (!old_) return false;
    const std::string ready = ready_code(task_);
    if (is_text() || old_->is_text()) {
      const bool is_same =
          old_->is_text() ? task_.answer == old_->answer : same_answer(task_.answer, old_->answer);
      return ready.empty() && task_.test.empty() && is_same && keep(*old_);
    }
    const bool has_other_code = !ready.empty() && ready != old_->code();
    // A person may correct a deposit outright, and a file or the clock may have changed since its
    // answer was kept.
    const bool varies = !old_->file.empty() || runs_afresh(*old_);
    if (has_other_code && (options_.confirmed || varies)) return false;

    Solution updated = *old_;
    if (!updated.file.empty() && !limits_.file.empty()) attach_to(updated);
    Task both = with_checks_of(old_->task, task_);
    both.sql = old_->task.sql;
    if (varies) both.answer = task_.answer;
    updated.task = with_checks_of(task_, old_->task);
    const bool has_news = updated.digest() != old_->digest() || !options_.verify_with.empty() ||
                          (!task_.answer.empty() && task_.answer != old_->task.answer);
    if (has_news) {
      Limits limits = limits_;
      limits.file = updated.path;
      const Verdict verdict =
          verify(both, old_->code(), options_.verify_with, limits, old_->confirmed);
      if (!verdict.passed()) {
        log::warn("{} is deposited for this question but fails its new check: {}", old_->id,
                  verdict.reason);
        refuted_ = old_->id;
        return false;
      }
      updated.checked_by_command |= !options_.verify_with.empty();
      if (varies) updated.task.answer = task_.answer;
      if (varies || !old_->prints_answer()) updated.answer = verdict.answer;
    }
    if (!has_other_code) return keep(std::move(updated));
    // The task takes on the old checks, so that no evidence is lost.
    has_other_program_ = true;
    task_ = with_checks_of(old_->task, task_);
    return false;
  }

  /// The task is known. Its deposit is written again only if the task has added to it.
  bool keep(Solution updated) {
    result_.entry = updated.id;
    updated.confirmed |= options_.confirmed;
    updated.lift_rejection(task_.question);
    if (json_of(updated) != json_of(*old_) || updated.path != old_->path)
      solution_ = std::move(updated);
    return true;
  }

  void attach_to(Solution& solution) const {
    solution.path = limits_.file;
    solution.file = repair_utf8(limits_.file.filename().string());
  }

  /// Whether a later task of the batch has the deposit's solution, and so would undo a replacement.
  bool is_replaced_later() const {
    return old_ && std::ranges::any_of(options_.later_tasks, [&](const Task& later) {
             return trim(later.question) == task_.question && ready_code(later) == old_->code() &&
                    (!old_->is_text() || trim(later.answer) == old_->answer);
           });
  }

  bool adapt() {
    if (old_) return false;
    const Routed routed = route_to_deposit(session_, task_.question);
    for (const Candidate& candidate : routed.near) {
      const Solution& near = candidate.solution;
      if (near.is_query() && near.path == limits_.file && examples_.size() < kExamples)
        examples_.insert(examples_.begin(), near.task);
    }
    for (const Fitting& fit : routed.fits) {
      if (fit.solution.is_query() && fit.solution.path == limits_.file)
        examples_.push_back(fit.solution.task);
      if (writes_queries_ || fit.solution.task.program.empty() || !fit.solution.file.empty())
        continue;
      const Applied applied = apply(fit.solution, fit.pairings, limits_, true);
      if (applied.answer && passes(applied.program, "rebound", fit.solution.model)) return true;
    }
    if (writes_queries_) return false;
    const bool has_a_program =
        !routed.fits.empty() && !routed.fits.front().solution.task.program.empty();
    const std::optional<Solution> example = has_a_program
                                                ? routed.fits.front().solution
                                                : find_example(session_.library(), task_.question);
    if (!example) return false;
    const std::unique_ptr<Solver> solver = own_solver(session_);
    return passes(solver->write(adapt_dialogue(*example, task_), 0, options_.token_budget),
                  "adapted", *solver);
  }

  bool solve(Solver& solver, bool is_teacher) {
    Library& library = session_.library();
    const bool remembered =
        solver.is_repeatable() && options_.verify_with.empty() && limits_.file.empty();
    if (remembered && solutions::has_failed(library, attempt_hash(solver))) {
      result_.reason = fmt::format("{} failed on it before, with the same effort", solver.name());
      return false;
    }
    const Dialogue fresh =
        writes_queries_
            ? query_dialogue(Dataset(limits_.file, limits_).describe(), examples_, task_.question)
            : solve_dialogue(task_);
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
    Task task = task_;
    const bool is_query = writes_queries_ || !task.sql.empty();
    std::string& program = is_query ? task.sql : task.program;
    program = is_query ? std::string(trim(code)) : whole_program(task_, code);
    // Of the tasks that come with a file, a program that never names it needs none.
    Limits limits = limits_;
    if (!is_query && program.find(limits.file.filename()) == std::string::npos) limits.file.clear();
    const bool is_vouched_for = options_.confirmed && rung == "ready";
    const auto [tried, is_new] = verdicts_.try_emplace(program);
    if (is_new) tried->second = verify(task, program, options_.verify_with, limits, is_vouched_for);
    const Verdict& verdict = tried->second;
    result_.reason = verdict.reason;
    feedback_ = verdict.feedback;
    if (!verdict.passed()) return false;

    solution_ = {
        .task = task,
        .answer = task.answer.empty() || !limits.file.empty() ? verdict.answer : task.answer,
        .checked_by_command = !options_.verify_with.empty(),
        .rung = std::string(rung),
        .model = model,
        .tokens_spent = cost_of(result_.usage)};
    if (!limits.file.empty()) attach_to(*solution_);
    if (is_query) {
      Dataset data(limits.file, limits);
      solution_->parameters = query_parameters(task.question, program, data);
    } else if (solution_->prints_answer()) {
      solution_->parameters =
          program_parameters(task.question, program, solution_->answer_lines(), limits);
    }
    return true;
  }

  /// What people have said of a question outlives its solution, but not the answers that it gave.
  void inherit_wordings(Solution& solution) const {
    solution.wordings = old_->wordings;
    solution.rejected = old_->rejected;
    solution.lift_rejection(task_.question);
    std::erase_if(solution.wordings,
                  [](const Wording& wording) { return wording.pattern != wording.question; });
  }

  void deposit(Solution& solution) {
    const bool is_new = result_.status != LearnStatus::Known;
    if (is_new && old_ && old_->key == solution_key(task_.question)) inherit_wordings(solution);
    sqlite::Transaction transaction(session_.library().database());
    const std::vector<std::string> stale = solutions::put(session_.library(), solution);
    transaction.commit();
    result_.entry = solution.id;
    if (is_new) result_.rung = solution.rung;
    if (has_other_program_ && old_->id == solution.id) {
      log::info("replaced the program of {}", solution.id);
    } else if (has_other_program_) {
      log::warn("{} has the same question, and is still recalled", old_->id);
    }
    session_.forget(stale);
    // Only a program that takes numbers is ever shown to the model as it stands.
    const bool is_grafted = !solution.task.program.empty() && solution.file.empty();
    const bool has_new_text = is_new || !stale.empty();
    if (is_grafted && has_new_text && !options_.lazy && !session_.cancelled()) capture(solution);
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
  bool writes_queries_ = false;     // Solvers are asked for SQL, and not for Python.
  std::vector<Task> examples_;      // Deposited queries near the task, the nearest last.
  std::string refuted_;             // The id of the deposit that fails the task's checks.
  std::map<std::string, Verdict> verdicts_;  // Of the programs tried so far.
  std::string feedback_;                     // On the last of them.
};

}  // namespace

std::filesystem::path attachable(const std::filesystem::path& file) {
  if (std::error_code error; !std::filesystem::is_regular_file(file, error)) {
    fail(ErrorKind::NotFound, "there is no file {} to attach", file.string());
  }
  return std::filesystem::absolute(file).lexically_normal();
}

Learned learn(Session& session, const Task& task, const LearnOptions& options) {
  return Learner(session, task, options).run();
}

}  // namespace kvgraft::knowledge
