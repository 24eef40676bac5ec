#include "learning/learn.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/error.h"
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
#include "learning/solving.h"
#include "learning/tasks.h"
#include "learning/verifier.h"
#include "review/conflicts.h"
#include "review/waiting.h"
#include "tables/dataset.h"
#include "tables/postgres_url.h"
#include "values/answers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

uint64_t cost_of(const Usage& usage) { return usage.computed_tokens + usage.decoded_tokens; }

class Learner {
 public:
  Learner(Session& session, const Task& task, const LearnOptions& options)
      : session_(session),
        task_(checked(task)),
        given_(task_.question),
        options_(options),
        limits_(limits_of(session)),
        solving_(session, task_, options, limits_,
                 [this](std::string_view code) { return verdict_on(code); }) {
    if (!options.attach.empty()) limits_.file = deposits::attachable(options.attach);
    // A program cannot reach a server.
    if (tables::is_a_server(limits_.file) && !(task_.program + task_.test).empty())
      limits_.file.clear();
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
    result_.usage = solving_.usage();
    if (deposit_) deposit_->tokens_spent = cost_of(result_.usage);
    if (deposit_) store(*deposit_);
    throw_if_cancelled(limits_.cancel);
    if (options_.embed && !result_.entry.empty()) deposits::embed(session_);
    if (!result_.entry.empty()) describe(deposits::called(session_.library(), result_.entry));
    if (!limits_.file.empty()) note_how_it_is_read();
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

  void note_how_it_is_read() try {
    if (task_.program.empty() && !is_text())
      result_.notes = Dataset(limits_.file, limits_).report();
  } catch (const Error& error) {
    if (!error.is_bad_input()) throw;  // The task needed no table, or its `reason` has the cause.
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
      if (ready.empty()) propose_by_agreement();
      return LearnStatus::Unverifiable;
    }
    if (is_text() || !ready.empty()) {
      if (!(is_text() ? accept_text() : accept_ready(ready))) return LearnStatus::Rejected;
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
    // Without a sandbox this throws, before any token is spent.
    if (!solving_.wants_a_query()) Python(limits_).analyse("");
    std::vector<Task> queries;
    std::optional<Submission> solution = old_ ? std::nullopt : adapt(queries);
    if (!solution) solution = solving_.solve(std::move(queries));
    if (solution) {
      accept(*solution);
      return LearnStatus::Deposited;
    }
    result_.reason = solving_.cause();
    report_attempt(solving_.best());
    return LearnStatus::Unsolved;
  }

  /// Programs that agree are no check, so all that they can do is to put their answer to a person.
  void propose_by_agreement() {
    if (!options_.solve || options_.by_agent || !limits_.file.empty() ||
        find_numerals(task_.question).empty())
      return;
    std::optional<Told> told = last_answer(session_.library(), task_.question);
    if (!told || !told->proposer || !waiting_called(session_.library(), told->id())) {
      const std::optional<Submission> agreed = solving_.find_agreement();
      report_attempt(agreed ? agreed : solving_.best());
      add_reason(agreed ? agreed->verdict.reason : "no programs agree on an answer");
      if (solving_.has_lost_a_reply()) add_reason(solving_.cause());
      if (!agreed) return;
      told = Told{.question = task_.question,
                  .answer = agreed->verdict.answer,
                  .task = Task{.program = whole_program(task_, agreed->code)},
                  .proposer = Attestation{Attester::Teacher, agreed->model}};
      remember_answer(session_.library(), told->question, *told);
    }
    result_.proposal = propose(session_.library(), ReviewItem::Why::Proposed, *told);
    add_reason("that answer waits in review");
  }

  void report_attempt(const std::optional<Submission>& best) {
    result_.teacher_failed = solving_.has_lost_a_reply();
    if (!best) return;
    result_.attempt = {.program = best->code.empty() ? "" : whole_program(task_, best->code),
                       .failure = best->verdict.passed() ? "" : best->verdict.reason};
    if (!best->verdict.answer.empty()) result_.attempt->answer = best->verdict.answer;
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
    if (has_moved && (tables::name_of(limits_.file) != old_->file ||
                      !deposits::is_borne_out(*old_, limits_.file, limits_)))
      return false;

    const Task old_task = old_->task();
    const Task kept = with_checks_of(task_, old_task);
    Deposit updated = *old_;
    if (has_moved) updated.path = limits_.file;
    updated.is_its_file |= has_moved || options_.confirmed;
    updated.knows_types |= has_moved || options_.confirmed;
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
    const bool has_file = updated.path != old_->path || updated.is_its_file != old_->is_its_file ||
                          updated.knows_types != old_->knows_types;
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

  /// The task's checks stand in for a judge. `queries` gets those that are near it.
  std::optional<Submission> adapt(std::vector<Task>& queries) {
    Fitting fitting = fit_question(session_, task_.question, {.today = today_or("")});
    const bool wants_a_program = !solving_.wants_a_query();
    std::optional<Deposit> example;
    for (const Fit& fit : fitting.fits) {
      fitting.near.push_back(fit.deposit);
      if (!wants_a_program || !is_a_worked_example(fit.deposit) || !fit.missing().empty()) continue;
      const Result result =
          knowledge::run(fit.deposit, fit.signature, fit.arguments, limits_, true);
      if (result.answer && verdict_on(result.code).passed())
        return Submission{result.code, verdict_on(result.code), "rebound", fit.deposit.model};
      example = fit.deposit;
    }
    queries = example_queries(fitting.near, limits_.file);
    if (!example && wants_a_program) example = find_example(session_, task_.question);
    return example ? solving_.adapt(*example) : std::nullopt;
  }

  /// The task with this code as its program or its query, and the limits that it runs under.
  std::pair<Task, Limits> with_code(std::string_view code) const {
    Task task = task_;
    const bool is_query = !task.sql.empty() || (task.program.empty() && solving_.wants_a_query());
    (is_query ? task.sql : task.program) =
        is_query ? std::string(trim(code)) : whole_program(task_, code);
    // Of the tasks that come with a file, a program that never names it needs none.
    Limits limits = limits_;
    if (!is_query && task.program.find(limits.file.filename()) == std::string::npos)
      limits.file.clear();
    return {std::move(task), std::move(limits)};
  }

  const Verdict& verdict_on(std::string_view code, bool is_vouched_for = false) {
    const auto [task, limits] = with_code(code);
    const std::string& whole = task.sql.empty() ? task.program : task.sql;
    const auto [tried, is_new] = verdicts_.try_emplace(whole);
    if (is_new) tried->second = verify(task, whole, options_.verify_with, limits, is_vouched_for);
    return tried->second;
  }

  bool accept_ready(const std::string& code) {
    const Verdict& verdict = verdict_on(code, options_.confirmed);
    result_.reason = verdict.reason;
    if (verdict.passed()) accept({code, verdict, "ready"});
    return verdict.passed();
  }

  void accept(const Submission& solution) {
    if (solution.code.empty()) {
      deposit_ = Deposit::of(task_, task_.answer);
      add_reason("the solver reached the answer, but wrote no program that takes other values");
    } else {
      const auto [task, limits] = with_code(solution.code);
      const bool has_own_answer = task.answer.empty() || !limits.file.empty();
      deposit_ = Deposit::of(task, has_own_answer ? solution.verdict.answer : task.answer);
      deposit_->declared = declared_;
      if (!limits.file.empty()) deposits::write_for(*deposit_, limits.file);
    }
    deposit_->verifier.by_command = !options_.verify_with.empty();
    deposit_->rung = solution.rung;
    deposit_->model = solution.model;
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
  bool is_refuted_ = false;         // The old deposit fails the task's checks.
  std::map<std::string, Verdict> verdicts_;  // Of the programs tried so far.
  Solving solving_;
};

}  // namespace

Learned learn(Session& session, const Task& task, const LearnOptions& options) {
  return Learner(session, task, options).run();
}

}  // namespace kvgraft::knowledge
