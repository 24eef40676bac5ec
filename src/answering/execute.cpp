#include "answering/execute.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "answering/guess.h"
#include "answering/label.h"
#include "answering/replies.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "deposits/body.h"
#include "documents/prompt.h"
#include "learning/examples.h"
#include "learning/prompts.h"
#include "learning/reply.h"
#include "learning/verifier.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

/// What answering from a deposit spares: solving it again, which takes at least reading the
/// question and writing the program.
uint64_t worth_of(const Deposit& deposit) {
  constexpr size_t kBytesPerToken = 4;
  return std::max<uint64_t>(deposit.tokens_spent, deposit.source().text.size() / kBytesPerToken);
}

class Execution {
 public:
  Execution(Session& session, std::string_view question, const AskOptions& options,
            ModelJudge* judge)
      : session_(session),
        judge_(judge),
        task_{.question = std::string(question)},
        options_(options),
        limits_(limits_of(session)),
        replies_(session, options) {
    limits_.family = *session.request().tenant;
  }

  Executed run(Plan plan) && {
    Attempt last;
    try {
      last = follow(std::move(plan));
    } catch (const Error&) {
      if (!session_.cancelled()) throw;
      last.completion.finish = Finish::Cancelled;
    }
    if (!last.remark.empty()) explain(last.remark);
    if (options_.aligns_rows) align_rows(last);
    if (options_.on_text && !replies_.has_streamed() && !last.completion.text.empty()) {
      options_.on_text(last.completion.text);
    }
    note_what_was_told(last);
    answer_.answer = std::move(last.answer);
    label(session_.library(), fit_, std::move(last.checks), answer_);
    answer_.completion = std::move(last.completion);
    answer_.completion.usage += captured_;
    answer_.rows = std::move(last.rows);
    answer_.columns = std::move(last.columns);
    answer_.notes = std::move(last.notes);
    answer_.reasoning = std::move(last.reasoning);
    return std::move(done_);
  }

 private:
  void note_what_was_told(const Attempt& last) {
    Told& told = done_.told;
    const Route& route = answer_.route;
    if (told.question.empty()) told.question = task_.question;
    const bool stands_alone = fit_ && fit_->basis != Basis::Adapted;
    told.leans = !stands_alone && told.asked.empty() &&
                 std::ranges::count(options_.history, "user", &Message::role) > 0 &&
                 refers_back(told.question);
    answer_.needs_a_question = told.leans;
    told.is_cut_off = last.completion.finish == Finish::Length;
    // Of prose, `answer` may be only its last number, and a person vouches for what they read.
    if (last.answer || (is_prose_ && told.is_cut_off))
      told.answer = is_prose_ ? trim(last.completion.text) : *last.answer;
    told.task = last.code;
    if (route.source || route.nearest)
      told.source = route.source ? route.source->id : route.nearest->id;
    if (!guessed_from_.empty()) told.source = guessed_from_;
    if (route.source && answer_.basis != Basis::Document) told.deposit = told.source;
    if (fit_ && route.source) told.stamp = fit_->deposit.answer_stamp();
    done_.is_a_miss &= !route.source;
  }

  Attempt follow(Plan plan) {
    answer_.caution = std::move(plan.caution);
    done_.is_a_miss = plan.is_a_miss;
    done_.told.path = plan.file;
    answer_.route = std::move(plan.route);
    return std::visit([this](const auto& step) { return take(step); }, plan.step);
  }

  Attempt take(const Plan::Decline& decline) {
    answer_.basis = Basis::None;
    if (answer_.route.source)
      answer_.route.nearest = std::exchange(answer_.route.source, std::nullopt);
    return {Completion{.text = decline.text}};
  }

  Attempt take(const Plan::AskBack& back) {
    const Fit& fit = back.fit;
    answer_.missing = fit.missing();
    answer_.arguments = dump_json(fit.signature.json_of(fit.arguments));
    std::string text = fmt::format("To answer \"{}\", I need {}.", fit.restated,
                                   fmt::join(answer_.missing, " and "));
    for (const std::string& doubt : fit.ambiguous) text += ' ' + doubt;
    return take(Plan::Decline{text});
  }

  // From deposits that fit

  Attempt take(const Plan::Run& run) {
    const Fit* used = nullptr;
    Result first;
    for (const Fit& fit : run.fits) {
      Result result = result_of(fit);
      if (!result.explanation.empty()) explain(result.explanation);
      if (result.answer && first.answer && !same_answer(*first.answer, *result.answer)) {
        explain("Their answers differ, so neither is used.");
        return take(Plan::Decline{
            fmt::format("Two deposits fit this question, and their answers differ: {} answers "
                        "\"{}\", and {} answers \"{}\".",
                        used->deposit.id, used->restated, fit.deposit.id, fit.restated)});
      }
      if (used != nullptr && (first.answer || !result.answer)) continue;
      used = &fit;
      first = std::move(result);
    }
    if (first.failure == Result::Failure::Refusal) return take(Plan::Decline{first.explanation});
    if (first.answer) return from_deposit(*used, std::move(first));
    if (task_.question.empty()) return take(Plan::Decline{first.explanation});
    return follow(
        plan_without_deposit(session_, judge_, task_.question, options_,
                             {.near = {used->deposit}, .explanation = answer_.route.explanation}));
  }

  Result result_of(const Fit& fit) const {
    if (fit.confirmed && !fit.confirmed->answer.empty() && !fit.deposit.runs_afresh())
      return {.answer = fit.confirmed->answer, .code = fit.deposit.body.code};
    return knowledge::run(fit.deposit, fit.signature, fit.arguments, limits_,
                          options_.run_programs);
  }

  Attempt from_deposit(const Fit& fit, Result result) {
    const Deposit& deposit = fit.deposit;
    answer_.route.source = deposit.source();
    answer_.basis = fit.basis;
    answer_.restated = fit.restated;
    answer_.arguments = dump_json(fit.signature.json_of(fit.arguments));
    fit_ = fit;
    fit_->deposit.knows_types |= !result.is_retyped;
    done_.told.pattern = fit.pattern;
    if (fit.pattern.empty()) {
      done_.told.asked = task_.question;
      done_.told.question = fit.restated;
    }
    if (deposit.is(Body::Kind::Query)) done_.told.path = deposit.path;
    if (task_.question.empty()) task_.question = fit.restated;
    if (options_.via != Via::Auto) return through_the_model(fit, std::move(result));

    Attempt attempt = attempt_of(result);
    if (!options_.history.empty()) {
      answer_.basis = Basis::Adapted;
      explain("It was checked without this conversation.");
    }
    if (!checker_accepts(result.code, attempt)) {
      answer_.restated.reset();
      answer_.arguments.clear();
      if (options_.only_known || !is_a_worked_example(deposit))
        return take(Plan::Decline{answer_.route.explanation.back()});
      return write_program(deposit,
                           fit.basis == Basis::Recalled && !fit.confirmed ? deposit.task() : task_,
                           Basis::Adapted);
    }
    if (deposit.is(Body::Kind::Function)) {
      answer_.tests = deposit.verifier.test;
      attempt.completion.text = fmt::format("{}\n\n\n# It passed these tests.\n{}\n",
                                            trim(*attempt.answer), trim(answer_.tests));
    }
    done_.worth = worth_of(deposit);
    return attempt;
  }

  static Attempt attempt_of(const Result& result) {
    return {.completion = Completion{.text = result.answer.value_or(result.explanation)},
            .answer = result.answer,
            .rows = result.rows,
            .columns = result.columns,
            .notes = result.notes};
  }

  /// Runs the user's checker, if there is one, and records its result.
  bool checker_accepts(std::string_view program, Attempt& attempt) {
    if (options_.verify_with.empty() || !attempt.answer) return true;
    const Verdict verdict =
        ask_command(options_.verify_with, task_, program, *attempt.answer, limits_);
    explain(verdict.passed() ? "The checker accepts it." : "Not verified: " + verdict.reason + ".");
    attempt.checks.push_back({Check::Command, verdict.passed()});
    return verdict.passed();
  }

  // From a deposit's state, where the user insists on the model

  Attempt through_the_model(const Fit& fit, Result result) {
    const Deposit& deposit = fit.deposit;
    const bool is_own = fit.basis == Basis::Recalled && !fit.confirmed && options_.history.empty();
    // The deposit's checks hold for its own question only.
    if (deposit.is(Body::Kind::Function))
      return write_program(deposit, is_own ? deposit.task() : task_, Basis::Adapted);
    answer_.basis = Basis::Adapted;
    if (fit.arguments == fit.signature.example()) return read_answer(deposit, is_own, result);
    explain("The model chose the values of the parameters.");
    const Request request =
        grafted(deposit, fill_dialogue(deposit, fit.signature, task_.question, fit.arguments));
    return replies_.vote(request, false, [&](Attempt& attempt) {
      const Arguments chosen = filled(fit.signature, fit.arguments, attempt.completion.text);
      if (chosen != fit.arguments) {
        result = knowledge::run(deposit, fit.signature, chosen, limits_, options_.run_programs);
        answer_.restated = fit.signature.restated(fit.signature.question, chosen);
        answer_.arguments = dump_json(fit.signature.json_of(chosen));
      }
      take_result(result, attempt);
      checker_accepts(result.code, attempt);
    });
  }

  static void take_result(const Result& result, Attempt& attempt) {
    Attempt taken = attempt_of(result);
    attempt.completion.text = std::move(taken.completion.text);
    taken.completion = std::move(attempt.completion);
    attempt = std::move(taken);
  }

  /// The paper's recall. What a file or a clock gives now is not in the state, and stays as it is.
  Attempt read_answer(const Deposit& deposit, bool is_own, const Result& result) {
    explain("The model read the answer from the deposit.");
    Request request = grafted(deposit, recall_dialogue(deposit));
    const bool is_read = (deposit.is(Body::Kind::Program) || deposit.is_a_solved_text()) &&
                         !deposit.runs_afresh() && deposit.correction.empty();
    request.max_tokens =
        is_read ? static_cast<int>(session_.runtime().tokenize(deposit.answer).size() + 2) : 1;
    return replies_.vote(std::move(request), false, [&](Attempt& attempt) {
      if (!is_read) {
        attempt.completion.finish = Finish::EndOfText;
        return take_result(result, attempt);
      }
      attempt.answer = trim(attempt.completion.text);
      if (is_own)
        attempt.checks = {
            {Check::Answer, same_answer(deposit.answer, *attempt.answer, {deposit.question})}};
      if (checked_by(attempt.checks)) checker_accepts(deposit.body.code, attempt);
    });
  }

  /// A request that finds the deposit's state in the store, where `--via graft` has put it.
  Request grafted(const Deposit& deposit, const Dialogue& dialogue) {
    if (options_.via == Via::Graft && options_.use_cache)
      captured_.computed_tokens +=
          capture(session_, deposit, replies_.base_request()).computed_tokens;
    return replies_.request_for(dialogue);
  }

  Attempt take(const Plan::Imitate& imitate) {
    return write_program(imitate.example, task_, imitate.is_cited ? Basis::Adapted : Basis::Model);
  }

  Attempt write_program(const Deposit& example, Task task, Basis basis) {
    answer_.basis = basis;
    task.arguments.clear();
    explain(fmt::format("The model wrote a program with {} as its example.", example.id));
    // A program that a model wrote goes in steps already, and is then the best example by itself.
    const Dialogue dialogue = basis == Basis::Model && example.is_ready()
                                  ? solve_dialogue(task, &example)
                                  : adapt_dialogue(example, task, options_.history);
    return replies_.vote(grafted(example, dialogue), false, [&](Attempt& attempt) {
      const std::string code = opened_code(dialogue.opening + attempt.completion.text);
      run_program(attempt, task, whole_program(task, code), example.body.computes());
      if (basis == Basis::Model && attempt.answer)
        attempt.completion.text.insert(0,
                                       "No deposit fits, so this program is the model's guess:\n");
    });
  }

  void run_program(Attempt& attempt, const Task& task, const std::string& program, bool prints) {
    if (attempt.completion.finish == Finish::Length)
      return report_failure(attempt, "program", "it was cut off");
    attempt.completion.text = fenced(program);
    attempt.code.program = program;
    if (!prints) attempt.answer = program;
    if (!options_.run_programs) return;
    if (!task.test.empty()) {
      const Verdict verdict = verify(task, program, "", untrusted());
      attempt.checks = verdict.checks;
      if (!verdict.passed()) return report_failure(attempt, "program", verdict.reason);
      attempt.answer = verdict.answer;
    } else if (prints) {
      const Outcome outcome = Python(untrusted()).run(program);
      attempt.answer = printed_answer(outcome.output);
      if (attempt.answer->empty())
        return report_failure(attempt, "program", outcome.ok() ? "no output" : outcome.error);
      attempt.completion.text += "\nAnswer: " + *attempt.answer;
    }
    checker_accepts(program, attempt);
  }

  /// A model's program belongs to no deposit's family.
  Limits untrusted() const { return {.cancel = limits_.cancel}; }

  // Without a deposit

  Attempt take(const Plan::GuessQuery& guess) {
    const auto check = [&](Attempt& attempt) { checker_accepts(attempt.code.sql, attempt); };
    std::optional<Attempt> guessed;
    try {
      guessed = guess_query(replies_, done_.told.path, limits_, task_.question, options_.history,
                            guess.near, check);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::NotFound) throw;
      return take(Plan::Decline{fmt::format("There is no answer: {}.", error.what())});
    }
    const bool finds_nothing = !guessed || (guessed->rows && guessed->rows->empty());
    answer_.route.source.reset();
    if (finds_nothing && !guess.found.passages.empty()) {
      Citation citation = cite(guess.found, judge_ != nullptr ? judge_->get() : nullptr,
                               options_.history, task_.question, answer_.route.explanation);
      if (!citation.passages.empty()) return take(Plan::Read{std::move(citation)});
    }
    if (!guessed) return take(Plan::Bare());
    answer_.basis = Basis::Model;
    guessed_from_ = guess.document;
    explain(guess.near.empty() ? "The model guessed a query."
                               : "The model guessed a query, after the nearest ones.");
    return std::move(*guessed);
  }

  Attempt take(const Plan::Read& read) {
    answer_.basis = Basis::Document;
    is_prose_ = true;
    Citation citation = read.citation;
    if (!options_.verify_with.empty()) explain("The checker is not asked about a document.");
    if (options_.via == Via::Graft && options_.use_cache) {
      const Request alone = documents::capture_request(
          session_.runtime(), citation.passages.front(), replies_.base_request());
      if (alone.prompt.tokens.size() < session_.runtime().model().context)
        captured_.computed_tokens += session_.runtime().generate(alone).usage.computed_tokens;
    }
    Request request =
        documents::question_request(session_.runtime(), citation.passages, options_.history,
                                    citation.reminder, task_.question, replies_.base_request());
    Attempt reply = replies_.vote(std::move(request), true, [](Attempt& attempt) {
      const std::string_view text = trim(attempt.completion.text);
      if (!text.empty()) attempt.answer = text;
    });
    const std::vector<documents::Passage> cited =
        cited_by(std::move(citation), task_.question, reply.completion.text);
    done_.told.passage = cited.front().owner;
    answer_.route.source = cited.front().source;
    for (const documents::Passage& passage : cited) {
      answer_.sources.push_back(passage.source);
      if (answer_.caution.empty()) answer_.caution = passage.source.caution;
    }
    return reply;
  }

  Attempt take(Plan::Bare /*bare*/) {
    is_prose_ = true;
    answer_.basis = Basis::Model;
    const Dialogue dialogue = bare_dialogue(task_.question, options_.history);
    return replies_.vote(replies_.request_for(dialogue), true, [&](Attempt& attempt) {
      if (attempt.completion.finish == Finish::Length) {
        attempt.remark = "The reply was cut off.";
        return;
      }
      attempt.answer = stated_answer(task_.question, attempt.completion.text);
      checker_accepts("", attempt);
    });
  }

  void explain(std::string step) { answer_.route.explanation.push_back(std::move(step)); }

  Session& session_;
  ModelJudge* judge_;
  Task task_;  // Its question is empty for a call.
  const AskOptions& options_;
  Limits limits_;
  Replies replies_;
  Usage captured_;
  std::optional<Fit> fit_;  // That answered.
  bool is_prose_ = false;
  std::string guessed_from_;  // The document whose table a guessed query read.
  Executed done_;
  Answer& answer_ = done_.answer;
};

}  // namespace

Executed execute(Session& session, Plan plan, std::string_view question, const AskOptions& options,
                 ModelJudge* judge) {
  return Execution(session, question, options, judge).run(std::move(plan));
}

}  // namespace kvgraft::knowledge
