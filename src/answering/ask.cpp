#include "answering/ask.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "answering/execute.h"
#include "base/cancel.h"
#include "base/error.h"
#include "base/json.h"
#include "deposits/declared.h"
#include "learning/tasks.h"
#include "learning/verifier.h"
#include "review/waiting.h"
#include "tables/rows.h"
#include "values/answers.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

ModelJudge judge_for(Session& session, Judges& judges, const AskOptions& options, bool may_pull) {
  Request base = session.request();
  base.use_cache = options.use_cache;
  base.cache_salt = options.cache_salt;
  base.on_wait = options.on_wait;
  return {session, judges, std::move(base), may_pull, options.via == Via::Paste};
}

Executed answer_to(Session& session, Judges& judges, const std::string& question,
                   const AskOptions& options) {
  constexpr int kMaxEffort = 256;
  if (options.effort < 1 || options.effort > kMaxEffort) {
    fail(ErrorKind::InvalidInput, "the effort must be between 1 and {}", kMaxEffort);
  }
  if (options.passages < 1) fail(ErrorKind::InvalidInput, "at least one passage is needed");
  // A model that may have to guess is pulled anyway, and so may as well judge.
  ModelJudge judge = judge_for(session, judges, options, !options.only_known);
  Executed done;
  try {
    done = execute(session, plan(session, judge, question, options), question, options, &judge);
  } catch (const Error&) {
    if (!session.cancelled()) throw;
    done.answer.completion.finish = Finish::Cancelled;
  }
  done.answer.completion.usage += judge.usage();
  return done;
}

/// Counts an answer, and unless it is to leave no prompt, keeps it for `confirm` and for review.
void record(Session& session, std::string_view asked, const AskOptions& options, Executed& done) {
  Library& library = session.library();
  Answer& answer = done.answer;
  const std::optional<Source>& source = answer.route.source;
  const std::optional<StoredEntry> entry = source ? library.find(source->id) : std::nullopt;
  library.ledger_file().count(answer.basis, entry ? entry->key : "");
  if (source) {
    library.charge(
        {.tokens_saved = done.worth > 0 ? done.worth : answer.completion.usage.grafted_tokens,
         .recalled = answer.basis == Basis::Recalled,
         .rebound = answer.basis == Basis::Rebound,
         .adapted = answer.basis == Basis::Adapted});
  }
  if (!options.use_cache || asked.empty()) return;
  answer.id = done.told.id();
  if (done.is_a_miss) note_miss(session, done.told);
  if (source) stop_waiting(library, asked);
  remember_answer(library, asked, done.told, options.history.empty() ? "" : session.by());
}

/// People write what they expect to a few decimals.
bool is_as_expected(const std::string& question, const std::string& expected,
                    const Answer& answer) {
  const Task task{.question = question, .answer = expected};
  if (answer.rows ? same_rows(expected, *answer.rows)
                  : check_answer(task, "", *answer.answer, {}).passed())
    return true;
  const size_t point = expected.find('.');
  const std::vector<Numeral> given = find_digits(*answer.answer);
  if (point == expected.npos || !parse_number(expected) || given.size() != 1) return false;
  const double value = given[0].negative ? -given[0].value : given[0].value;
  return same_answer(expected, fmt::format("{:.{}f}", value, expected.size() - point - 1));
}

}  // namespace

Route route(Session& session, Judges& judges, std::string_view question,
            const AskOptions& options) {
  ModelJudge judge = judge_for(session, judges, options, false);
  return plan(session, judge, checked_question(question), options, /*judges_passages=*/false).route;
}

Answer ask(Session& session, Judges& judges, std::string_view asked, const AskOptions& options) {
  const std::string question = checked_question(asked);
  Executed done = answer_to(session, judges, question, options);
  if (done.answer.completion.finish != Finish::Cancelled) record(session, question, options, done);
  return std::move(done.answer);
}

Answer call_deposit(Session& session, std::string_view id, std::string_view arguments,
                    AskOptions options) {
  options.via = Via::Auto;
  options.only_known = true;
  options.history.clear();
  const Json values = parse_json(arguments, "the arguments");
  Executed done =
      execute(session, plan_call(session, deposits::called(session.library(), id), values, options),
              "", options);
  throw_if_cancelled(session.request().cancel);
  record(session, done.answer.restated.value_or(""), options, done);
  return std::move(done.answer);
}

Evaluation evaluate(Session& session, Judges& judges, std::span<const Task> tasks,
                    AskOptions options) {
  options.only_known = true;
  Evaluation all;
  for (const Task& task : tasks) {
    const std::string question = checked_question(
        task.arguments.empty()
            ? task.question
            : declared_signature({task.question, task.arguments, task.parameters}).question.text);
    Evaluation::Mistake outcome{question, expected_answer(task.answer),
                                answer_to(session, judges, question, options).answer};
    throw_if_cancelled(session.request().cancel);
    if (!outcome.given.answer) {
      ++all.declined;
      if (!outcome.expected.empty()) all.missed.push_back(std::move(outcome));
    } else if (!outcome.expected.empty() &&
               is_as_expected(question, outcome.expected, outcome.given)) {
      ++all.right;
    } else {
      all.wrong.push_back(std::move(outcome));
    }
  }
  return all;
}

}  // namespace kvgraft::knowledge
