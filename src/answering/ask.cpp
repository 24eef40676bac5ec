#include "answering/ask.h"

#include "answering/last_answer.h"
#include "answering/replies.h"
#include "answering/router.h"
#include "base/error.h"
#include "base/text.h"
#include "documents/prompt.h"
#include "solutions/answers.h"
#include "solutions/apply.h"
#include "solutions/prompts.h"
#include "solutions/tasks.h"
#include "solutions/verifier.h"

namespace kvgraft::knowledge {
namespace {

constexpr int kMaxEffort = 256;
constexpr size_t kBytesPerToken = 4;
constexpr size_t kExampleQueries = 4;

/// What answering from a deposit spares: solving it again, which takes at least reading the
/// question and writing the program.
uint64_t worth_of(const Solution& solution) {
  return std::max<uint64_t>(solution.tokens_spent, solution.source().text.size() / kBytesPerToken);
}

/// Whether a model can do with a deposit what rebinding would: it takes only numbers.
bool is_about_numbers(const Fitting& fit) {
  const Solution& solution = fit.solution;
  return !solution.task.program.empty() && solution.file.empty() && !runs_afresh(solution) &&
         std::ranges::none_of(fit.pairings.front().values, &Replacement::changed);
}

class Answerer {
 public:
  Answerer(Session& session, std::string_view question, const AskOptions& options)
      : session_(session),
        task_{.question = checked_question(question)},
        options_(options),
        limits_{.cancel = session.request().cancel},
        replies_(session, options) {
    if (options.effort < 1 || options.effort > kMaxEffort) {
      fail(ErrorKind::InvalidInput, "the effort must be between 1 and {}", kMaxEffort);
    }
    if (options.passages < 1) fail(ErrorKind::InvalidInput, "at least one passage is needed");
  }

  Answer run() && {
    Attempt last;
    try {
      last = answer();
    } catch (const Error&) {
      if (!session_.cancelled()) throw;
      last.completion.finish = Finish::Cancelled;
    }
    if (!last.remark.empty()) explain(last.remark);
    if (options_.on_text && !replies_.has_streamed() && !last.completion.text.empty()) {
      options_.on_text(last.completion.text);
    }
    if (last.completion.finish != Finish::Cancelled) keep_account(last);
    const std::optional<Check> check = checked_by(last.checks);
    return {.answer = std::move(last.answer),
            .basis = basis_,
            .verified = check.has_value(),
            .route = std::move(routed_.route),
            .completion = std::move(last.completion),
            .checked_by = check,
            .rows = std::move(last.rows),
            .reasoning = std::move(last.reasoning)};
  }

 private:
  Attempt answer() {
    if (options_.via != Via::Bare) routed_ = route(session_, task_.question, options_);
    if (!routed_.fits.empty() && routed_.match != Match::Example) {
      if (std::optional<Attempt> attempt = from_deposit()) return std::move(*attempt);
      route_elsewhere(session_, task_.question, options_, routed_);
    }
    // Without its file, a deposit cannot even tell which of a question's words are values.
    const bool is_near = !routed_.near.empty() && routed_.match == Match::None;
    if (auto lack = is_near ? lack_of_file(routed_.near.front().solution) : std::nullopt)
      return nothing(*lack);
    if (options_.only_known) return nothing("No deposit answers this question.");
    if (routed_.match == Match::Example) return write_program(routed_.fits.front().solution, task_);
    if (routed_.match == Match::Passage) return from_passages();
    if (std::optional<Attempt> attempt = guess_query()) return std::move(*attempt);
    return from_model();
  }

  void keep_account(const Attempt& last) {
    const std::optional<Source>& source = routed_.route.source;
    if (source) {
      const bool no_model = !last.completion.logits_sha256 && last.answer;
      session_.library().charge(
          {.tokens_saved = no_model ? worth_ : last.completion.usage.grafted_tokens,
           .recalled = basis_ == Basis::Recalled,
           .rebound = basis_ == Basis::Rebound,
           .adapted = basis_ == Basis::Adapted});
    }
    if (!options_.use_cache) return;
    remember_answer(session_.library(), task_.question,
                    {.answer = last.answer.value_or(""),
                     .deposit = source && basis_ != Basis::Document ? source->id : "",
                     .program = last.code.program,
                     .sql = last.code.sql,
                     .path = guessed_on_,
                     .source = source ? source->id : ""});
  }

  Attempt nothing(std::string text) {
    basis_ = options_.only_known ? Basis::None : Basis::Model;
    return {Completion{.text = std::move(text)}};
  }

  // From a deposit that fits

  /// Nothing if the deposit turns out not to fit after all.
  std::optional<Attempt> from_deposit() {
    const Fitting& best = routed_.fits.front();
    const bool alone = options_.history.empty();
    if (options_.via != Via::Auto && alone && is_about_numbers(best)) return adapt(best);

    std::optional<Attempt> known = without_model();
    if (known && (options_.via != Via::Auto || !alone)) {
      basis_ = Basis::Adapted;
      known->checks.clear();
      if (!alone) explain("It was checked without this conversation.");
      if (options_.via != Via::Auto || !options_.only_known)
        return retell(best.solution, std::move(*known));
    }
    if (known) return known;
    if (failure_ == Applied::Failure::NoData) {
      // The deposit is the right one, so a model's guess would only hide what is wrong.
      routed_.route.nearest = std::exchange(routed_.route.source, std::nullopt);
      return nothing(routed_.route.explanation.back());
    }
    const bool model_may_help =
        failure_ != Applied::Failure::Misfit && is_about_numbers(best) && !options_.only_known;
    return model_may_help ? adapt(best) : std::nullopt;
  }

  /// The answer that all the fitting deposits give, if the user's checker has nothing against it.
  std::optional<Attempt> without_model() {
    const Fitting* used = nullptr;
    Applied first;
    for (const Fitting& fit : routed_.fits) {
      Applied applied = use(fit);
      if (!applied.explanation.empty()) explain(applied.explanation);
      failure_ = std::max(failure_, applied.failure);
      if (!applied.answer) continue;
      if (used == nullptr) {
        used = &fit;
        first = std::move(applied);
      } else if (!same_answer(*first.answer, *applied.answer)) {
        explain("Their answers differ, so neither is used.");
        failure_ = std::max(failure_, Applied::Failure::Doubt);
        return std::nullopt;
      }
    }
    if (used == nullptr) return std::nullopt;
    Attempt attempt{.completion = {.text = *first.answer},
                    .answer = first.answer,
                    .rows = std::move(first.rows)};
    if (routed_.match == Match::Exact) attempt.checks = checks_of(*used, *first.answer);
    if (!checker_accepts(first.program, attempt)) {
      failure_ = Applied::Failure::Refuted;
      return std::nullopt;
    }
    basis_ = routed_.match == Match::Exact                            ? Basis::Recalled
             : routed_.match == Match::SameWording && !first.inferred ? Basis::Rebound
                                                                      : Basis::Adapted;
    routed_.route.source = used->solution.source();
    worth_ = worth_of(used->solution);
    return attempt;
  }

  Applied use(const Fitting& fit) {
    const Solution& solution = fit.solution;
    if (routed_.match == Match::Exact && fit.wording > 0 && !runs_afresh(solution)) {
      const std::string& confirmed = solution.wordings[fit.wording - 1].answer;
      if (!confirmed.empty()) return {confirmed, solution.code()};
    }
    return apply(solution, fit.pairings, limits_, options_.run_programs);
  }

  /// The checks that hold for a deposit's own question, now that it gives `answer`.
  Checks checks_of(const Fitting& fit, const std::string& answer) {
    const Solution& solution = fit.solution;
    if (fit.wording > 0) return {{Check::Person, true}};
    if (!runs_afresh(solution) || same_answer(solution.answer, answer)) return solution.checks();
    explain(fmt::format("The answer has changed since it was {}.", excerpt(solution.answer)));
    // A person vouched for the code, whatever it gives; the other checks were of the old answer.
    return solution.confirmed ? Checks{{Check::Person, true}} : Checks{};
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

  // From a deposit, with the model

  /// Nothing if the model would have to write a program for a question in other words: it would
  /// copy the deposit's, which has just been doubted.
  std::optional<Attempt> adapt(const Fitting& fit) {
    const Solution& solution = fit.solution;
    const bool is_own_question = routed_.match == Match::Exact && fit.wording == 0;
    // A conversation may ask for something else than the deposit's program computes.
    const bool formula_holds = options_.history.empty() && failure_ != Applied::Failure::Refuted;
    if (is_own_question && solution.prints_answer() && formula_holds) return restate(solution);
    if (formula_holds && options_.run_programs && !is_own_question) {
      const Choices choices = Rebinding(solution, fit.pairings.front(), limits_).choices();
      if (!choices.parameters.empty()) return choose_values(solution, choices);
    }
    if (routed_.match == Match::Reworded && options_.via == Via::Auto && options_.run_programs)
      return std::nullopt;
    // The deposit's checks hold for its own question only.
    return write_program(solution,
                         is_own_question && options_.history.empty() ? solution.task : task_);
  }

  Attempt restate(const Solution& solution) {
    basis_ = Basis::Adapted;
    explain("The model read the answer from the deposit.");
    Request request = replies_.request_for(recall_dialogue(solution));
    request.max_tokens = static_cast<int>(session_.runtime().tokenize(solution.answer).size() + 2);
    return replies_.vote(std::move(request), false, [&](Attempt& attempt) {
      attempt.answer = trim(attempt.completion.text);
      attempt.checks = {{Check::Answer, same_answer(solution.answer, *attempt.answer)}};
      if (checked_by(attempt.checks)) checker_accepts(solution.task.program, attempt);
    });
  }

  /// The answer stays the deposit's. The model only words the reply.
  Attempt retell(const Solution& solution, Attempt known) {
    explain("The model put the deposit's answer into words.");
    const Dialogue dialogue =
        retell_dialogue(solution, task_.question, *known.answer, options_.history);
    Attempt told = replies_.vote(replies_.request_for(dialogue), true,
                                 [&](Attempt& attempt) { attempt.answer = known.answer; });
    known.completion = std::move(told.completion);
    known.reasoning = std::move(told.reasoning);
    return known;
  }

  Attempt choose_values(const Solution& solution, const Choices& choices) {
    basis_ = Basis::Adapted;
    explain("The model chose the values of the program's parameters.");
    // --via graft shows what the model makes of the graft, so there it may choose any number.
    const Dialogue dialogue =
        fill_dialogue(solution, task_.question, choices, options_.via == Via::Auto);
    return replies_.vote(replies_.request_for(dialogue), false, [&](Attempt& attempt) {
      run_program(attempt, task_, filled(solution.task.program, choices, attempt.completion.text),
                  true);
    });
  }

  Attempt write_program(const Solution& example, const Task& task) {
    basis_ = Basis::Adapted;
    explain("The model wrote a program with the deposit as its example.");
    const Dialogue dialogue = adapt_dialogue(example, task, options_.history);
    return replies_.vote(replies_.request_for(dialogue), false, [&](Attempt& attempt) {
      const std::string code = code_in(dialogue.opening + attempt.completion.text);
      run_program(attempt, task, whole_program(task, code), example.prints_answer());
    });
  }

  static void report_failure(Attempt& attempt, std::string_view what, std::string_view why) {
    attempt.answer.reset();
    attempt.completion.text =
        fmt::format("There is no answer: the {} that the model wrote failed ({}).", what, why);
    attempt.remark = fmt::format("The {} failed: {}.", what, why);
  }

  void run_program(Attempt& attempt, const Task& task, const std::string& program, bool prints) {
    if (attempt.completion.finish == Finish::Length)
      return report_failure(attempt, "program", "it was cut off");
    attempt.completion.text = fenced(program);
    attempt.code.program = program;
    if (!prints) attempt.answer = program;
    if (!options_.run_programs) return;
    if (!task.test.empty()) {
      const Verdict verdict = verify(task, program, "", limits_);
      attempt.checks = verdict.checks;
      if (!verdict.passed()) return report_failure(attempt, "program", verdict.reason);
      attempt.answer = verdict.answer;
    } else if (prints) {
      const Outcome outcome = Python(limits_).run(program);
      attempt.answer = printed_answer(outcome.output);
      if (attempt.answer->empty())
        return report_failure(attempt, "program", outcome.ok() ? "no output" : outcome.error);
      attempt.completion.text += "\nAnswer: " + *attempt.answer;
    }
    checker_accepts(program, attempt);
  }

  // Without a deposit

  /// Nothing unless the nearest deposit is a query.
  std::optional<Attempt> guess_query() {
    if (routed_.near.empty() || !options_.run_programs) return std::nullopt;
    const Solution& nearest = routed_.near.front().solution;
    if (!nearest.is_query()) return std::nullopt;
    std::vector<Task> examples;
    for (const Candidate& candidate : routed_.near) {
      const Solution& solution = candidate.solution;
      const bool is_new = std::ranges::count(examples, solution.task.sql, &Task::sql) == 0;
      if (solution.is_query() && solution.path == nearest.path && is_new &&
          examples.size() < kExampleQueries) {
        examples.insert(examples.begin(), solution.task);
      }
    }
    Dataset data(nearest.path, limits_);
    const Dialogue dialogue =
        query_dialogue(data.describe(), examples, task_.question, options_.history);
    basis_ = Basis::Model;
    guessed_on_ = nearest.path;
    explain("The model guessed a query, after the nearest ones.");
    Request request = replies_.request_for(dialogue);
    // Stored, the examples' text would outlive the removal of their deposits.
    request.most_captured = 0;
    return replies_.vote(std::move(request), false, [&](Attempt& attempt) {
      if (attempt.completion.finish == Finish::Length)
        return report_failure(attempt, "query", "it was cut off");
      const std::string sql(trim(code_in(dialogue.opening + attempt.completion.text)));
      Dataset::Result result = data.query(sql);
      if (!result.error.empty()) return report_failure(attempt, "query", result.error);
      attempt.code.sql = sql;
      attempt.answer = text_of(result.rows);
      attempt.rows = std::move(result.rows);
      attempt.completion.text =
          fmt::format("No deposit fits, so this query is the model's guess:\n{}\n{}",
                      fenced(sql, "sql"), *attempt.answer);
      checker_accepts(sql, attempt);
    });
  }

  Attempt from_passages() {
    basis_ = Basis::Document;
    if (!options_.verify_with.empty()) explain("The checker is not asked about a document.");
    Request request =
        documents::question_request(session_.runtime(), routed_.passages, options_.history,
                                    task_.question, replies_.base_request());
    return replies_.vote(std::move(request), true, [](Attempt& attempt) {
      const std::string_view text = trim(attempt.completion.text);
      if (!text.empty()) attempt.answer = text;
    });
  }

  Attempt from_model() {
    basis_ = Basis::Model;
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

  void explain(std::string step) { routed_.route.explanation.push_back(std::move(step)); }

  Session& session_;
  Task task_;
  const AskOptions& options_;
  Limits limits_;
  Replies replies_;
  Routed routed_;
  Basis basis_ = Basis::Model;
  Applied::Failure failure_ = Applied::Failure::None;  // The gravest, of the deposits that fit.
  uint64_t worth_ = 0;                                 // Of the deposit that answered.
  std::string guessed_on_;                             // The file of a guessed query.
};

}  // namespace

Answer ask(Session& session, std::string_view question, const AskOptions& options) {
  return Answerer(session, question, options).run();
}

}  // namespace kvgraft::knowledge
