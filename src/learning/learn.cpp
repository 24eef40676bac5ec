#include "learning/learn.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "deposits/attachment.h"
#include "deposits/body.h"
#include "deposits/declared.h"
#include "deposits/edits.h"
#include "deposits/inference.h"
#include "deposits/search.h"
#include "deposits/wording.h"
#include "fit/fit.h"
#include "learning/examples.h"
#include "learning/keeping.h"
#include "learning/prompts.h"
#include "learning/solver.h"
#include "learning/tasks.h"
#include "learning/verifier.h"
#include "review/conflicts.h"
#include "review/waiting.h"
#include "values/answers.h"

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
        given_(task_.question),
        options_(options),
        limits_{.cancel = session.request().cancel} {
    if (!options.attach.empty()) limits_.file = deposits::attachable(options.attach);
    declare();
    task_.answer = is_text() ? std::string(trim(task_.answer)) : expected_answer(task_.answer);
    result_.id = task_.id.empty() ? default_id(deposit_key(task_.question)) : task_.id;
  }

  Learned run() && {
    try {
      result_.status = find_solution();
    } catch (const Error&) {
      if (!session_.cancelled()) throw;
    }
    if (deposit_) store(*deposit_);
    throw_if_cancelled(limits_.cancel);
    if (options_.embed && !result_.entry.empty()) deposits::embed(session_);
    if (!result_.entry.empty()) describe(deposits::called(session_.library(), result_.entry));
    if (is_refuted_ && !deposit_) {
      add_reason(fmt::format("its check conflicts with {}, which stays", describe_answer(*old_)));
      if (!task_.answer.empty()) {
        Deposit expected = Deposit::of({.question = task_.question}, task_.answer);
        expected.attestation.by = session_.by();
        note_conflict(session_.library(), expected, *old_);
      }
    }
    return std::move(result_);
  }

 private:
  /// Fills in the question of a task that has arguments. Only ready code can take them by name.
  void declare() {
    if (task_.arguments.empty()) return;
    const Declaration declared{task_.question, task_.arguments, task_.parameters};
    task_.question = checked_question(declared_signature(declared).question.text);
    if (Body::of(task_).computes()) declared_ = declared;
    if (!declared_) task_.arguments.clear();
  }

  void describe(const Deposit& deposit) {
    const Signature signature = signature_of(session_.library(), deposit, limits_, true);
    result_.question_template = signature.with_names(signature.question);
    result_.arguments = dump_json(signature.json_of(signature.example()));
    result_.answer = deposit.answer;
    result_.doubts = signature.doubts;
    result_.attestation = deposit.attestation;
  }

  void add_reason(const std::string& reason) {
    result_.reason += (result_.reason.empty() ? "" : "; ") + reason;
  }

  /// A task that only spells a deposit's question otherwise is about that deposit, unless it asks
  /// for another id. What hearsay has passed counts for nothing, nor does what an agent brings.
  void find_old() {
    std::optional<deposits::Example> same =
        deposits::find(session_.library(), task_.question).example;
    if (!same || same->confirmed) return;
    const Deposit& old = same->deposit;
    if (!declared_ && (task_.id.empty() || task_.id == old.id) &&
        differs_in_style_alone(task_.question, old.question, task_.program))
      task_.question = old.question;
    if (!old.is_hearsay() && !options_.by_agent) old_ = old;
  }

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
    find_old();
    if (is_known()) return LearnStatus::Known;
    const std::string ready = ready_code(task_);
    const bool is_vouched_for = is_text() || (options_.confirmed && !ready.empty());
    if (has_other_program_ && old_->verifier.by_command && options_.verify_with.empty() &&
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
      deposit_->verifier.by_person = options_.confirmed;
      if (options_.confirmed) deposit_->attestation.attested_by = Attester::Person;
      if (options_.by_agent) deposit_->attestation.attested_by = Attester::Agent;
      if (!is_replaced_later()) return LearnStatus::Deposited;
      if (!deposits::agree(*deposit_, *old_)) name_conflict_in_batch(*deposit_, *old_);
      deposit_.reset();
      is_refuted_ = false;
      result_.entry = old_->id;
      return LearnStatus::Known;
    }
    if (!options_.solve || options_.by_agent) {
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
    deposit_ = Deposit::of(task_, task_.answer);
    deposit_->verifier.by_command = !options_.verify_with.empty();
    deposit_->rung = "ready";
    return true;
  }

  /// A task is not known if its deposit fails its checks, or if it brings another solution or file.
  bool is_known() {
    if (!old_) return false;
    const std::string ready = ready_code(task_);
    const bool was_text = old_->is(Body::Kind::Text);
    if (is_text() || was_text) {
      const bool is_same =
          was_text ? task_.answer == old_->answer : same_answer(task_.answer, old_->answer);
      is_refuted_ = !task_.answer.empty() && !same_answer(task_.answer, old_->answer);
      const bool renews = is_text() && !old_->passage.empty();
      return ready.empty() && task_.test.empty() && is_same && !renews && update_known(*old_);
    }
    const bool has_other_code =
        !ready.empty() && (ready != old_->body.code || declared_ != old_->declared);
    // A person may correct a deposit outright, and a file or the clock may have changed since its
    // answer was kept.
    const bool varies = !old_->file.empty() || old_->runs_afresh();
    if (has_other_code && (options_.confirmed || varies)) return false;
    const bool has_moved =
        !old_->file.empty() && !limits_.file.empty() && limits_.file != old_->path;
    if (has_moved && (limits_.file.filename() != old_->file ||
                      !deposits::is_borne_out(*old_, limits_.file, limits_)))
      return false;

    const Task old_task = old_->task();
    const Task kept = with_checks_of(task_, old_task);
    Deposit updated = *old_;
    if (has_moved) updated.path = limits_.file;
    updated.is_its_file |= has_moved || options_.confirmed;
    updated.verifier.answer = kept.answer;
    updated.verifier.test = kept.test;
    updated.verifier.entry_point = kept.entry_point;
    updated.body = Body::of(kept);
    const bool has_news = updated.digest() != old_->digest() || !options_.verify_with.empty() ||
                          (!task_.answer.empty() && task_.answer != old_task.answer);
    if (has_news) {
      Task both = with_checks_of(old_task, task_);
      both.sql = old_task.sql;
      both.arguments = old_task.arguments;
      if (varies) both.answer = task_.answer;
      Limits limits = limits_;
      limits.file = updated.path;
      const Verdict verdict =
          verify(both, old_->body.code, options_.verify_with, limits, old_->verifier.by_person);
      if (!verdict.passed()) {
        log::warn("{} is deposited for this question but fails its new check: {}", old_->id,
                  verdict.reason);
        is_refuted_ = true;
        return false;
      }
      updated.verifier.by_command |= !options_.verify_with.empty();
      if (varies) updated.verifier.answer = task_.answer;
      if (varies || !old_->body.computes()) updated.answer = verdict.answer;
    }
    if (!has_other_code) return update_known(updated);
    // The task takes on the old checks, so that no evidence is lost.
    has_other_program_ = true;
    task_ = with_checks_of(old_task, task_);
    return false;
  }

  /// The task is known. Its checks, its file and the user's word are added to the deposit.
  bool update_known(const Deposit& updated) {
    result_.entry = updated.id;
    const bool has_checks = json_of(updated) != json_of(*old_);
    const bool has_file = updated.path != old_->path || updated.is_its_file != old_->is_its_file;
    if (!has_checks && !has_file && !options_.confirmed) return true;
    Library& library = session_.library();
    sqlite::Transaction transaction(library.database());
    if (deposits::called(library, updated.id).digest() != old_->digest())
      fail(ErrorKind::Busy, "{} has just been changed; try again", updated.id);
    if (has_checks) {
      deposits::amend(library, updated, {session_.by(), "checked"}, [&](Deposit& same) {
        same.verifier = updated.verifier;
        same.body = updated.body;
        same.answer = updated.answer;
      });
    }
    if (has_file) deposits::keep_path(library, updated);
    if (options_.confirmed)
      deposits::vouch(library, deposits::called(library, updated.id), session_.by(),
                      updated.body.computes() && updated.contradicts);
    transaction.commit();
    session_.forget_stale();
    return true;
  }

  void name_conflict_in_batch(Deposit earlier, const Deposit& later) {
    add_reason(fmt::format(
        "two tasks conflict on this question: the later one's {:?} holds, and {:?} waits in review",
        excerpt(later.told()), excerpt(earlier.told())));
    earlier.attestation.by = session_.by();
    note_conflict(session_.library(), earlier, later);
  }

  /// Whether a later task of the batch has the deposit's solution, and so would undo a replacement.
  bool is_replaced_later() const {
    return old_ && std::ranges::any_of(options_.later_tasks, [&](const Task& later) {
             const bool is_the_same =
                 old_->declared
                     ? *old_->declared == Declaration{std::string(trim(later.question)),
                                                      later.arguments, later.parameters}
                     : trim(later.question) == given_ || trim(later.question) == old_->question;
             return is_the_same && ready_code(later) == old_->body.code &&
                    (!old_->is(Body::Kind::Text) || trim(later.answer) == old_->answer);
           });
  }

  /// The task's checks stand in for a judge.
  bool adapt() {
    if (old_) return false;
    Fitting fitting = fit_question(session_, task_.question, {.today = today_or("")});
    std::optional<Deposit> example;
    for (const Fit& fit : fitting.fits) {
      fitting.near.push_back(fit.deposit);
      if (writes_queries_ || !is_a_worked_example(fit.deposit) || !fit.missing().empty()) continue;
      const Result result =
          knowledge::run(fit.deposit, fit.signature, fit.arguments, limits_, true);
      if (result.answer && passes(result.code, "rebound", fit.deposit.model)) return true;
      example = fit.deposit;
    }
    examples_ = example_queries(fitting.near, limits_.file);
    if (!example && !writes_queries_) example = find_example(session_, task_.question);
    if (!example) return false;
    const std::unique_ptr<Solver> solver = own_solver(session_);
    return passes(solver->write(adapt_dialogue(*example, task_), 0, options_.token_budget),
                  "adapted", *solver);
  }

  bool solve(Solver& solver, bool is_teacher) {
    Library& library = session_.library();
    const bool remembered =
        solver.is_repeatable() && options_.verify_with.empty() && limits_.file.empty();
    if (remembered && deposits::has_failed(library, attempt_hash(solver))) {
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
    if (remembered) deposits::note_failure(library, attempt_hash(solver));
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

    deposit_ = Deposit::of(
        task, task.answer.empty() || !limits.file.empty() ? verdict.answer : task.answer);
    deposit_->declared = declared_;
    deposit_->verifier.by_command = !options_.verify_with.empty();
    deposit_->rung = rung;
    deposit_->model = model;
    deposit_->tokens_spent = cost_of(result_.usage);
    if (!limits.file.empty()) deposits::write_for(*deposit_, limits.file);
    return true;
  }

  void store(Deposit& deposit) {
    const deposits::Offered offered = keep(session_, deposit);
    if (const std::optional<Deposit>& other = offered.outranked_by) {
      const bool is_borne_out = options_.by_agent && deposits::agree(deposit, *other);
      result_.status = is_borne_out ? LearnStatus::Known : LearnStatus::Rejected;
      if (is_borne_out) result_.entry = other->id;
      if (is_borne_out) return;
      return add_reason(fmt::format(
          "it conflicts with {}, which is attested by a {}; it waits in review",
          describe_answer(*other),
          options_.by_agent ? to_string(std::max(other->attestation.attested_by, Attester::Check))
                            : "person"));
    }
    result_.entry = deposit.id;
    if (offered.event.empty()) {
      result_.status = LearnStatus::Known;
      return;
    }
    result_.rung = deposit.rung;
    if (const std::optional<Deposit>& old = offered.replaced) {
      const auto is_its_task = [&](const Task& task) {
        return trim(task.question) == given_ || trim(task.question) == old->question;
      };
      if (std::ranges::any_of(options_.earlier_tasks, is_its_task)) {
        name_conflict_in_batch(*old, deposit);
      } else {
        add_reason(fmt::format("it replaces {}; change {} can be undone", describe_answer(*old),
                               offered.event));
      }
    } else if (has_other_program_) {
      log::info("replaced the program of {}", old_->id);
    }
    const bool is_eager = options_.eager || !options_.lazy;
    if (is_eager && is_a_worked_example(deposit) && !session_.cancelled())
      spend(capture(session_, deposit, session_.request()));
  }

  void spend(const Usage& usage) {
    result_.usage += usage;
    session_.library().charge({.tokens_spent = cost_of(usage)});
  }

  Session& session_;
  Task task_;
  const std::string given_;  // Its question as it came, with any holes.
  const LearnOptions& options_;
  Limits limits_;
  Learned result_;
  std::optional<Declaration> declared_;
  std::optional<Deposit> deposit_;
  std::optional<Deposit> old_;      // What was deposited for this question before.
  bool has_other_program_ = false;  // That deposit passes, and the task brings another program.
  bool writes_queries_ = false;     // Solvers are asked for SQL, and not for Python.
  std::vector<Task> examples_;      // Deposited queries near the task, the nearest last.
  bool is_refuted_ = false;         // The old deposit fails the task's checks.
  std::map<std::string, Verdict> verdicts_;  // Of the programs tried so far.
  std::string feedback_;                     // On the last of them.
};

}  // namespace

Learned learn(Session& session, const Task& task, const LearnOptions& options) {
  return Learner(session, task, options).run();
}

}  // namespace kvgraft::knowledge
