#include "answering/feedback.h"

#include "answering/confirmation.h"
#include "answering/plan.h"
#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "deposits/edits.h"
#include "learning/tasks.h"
#include "review/conflicts.h"
#include "review/waiting.h"

namespace kvgraft::knowledge {
namespace {

[[noreturn]] void refuse_unknown(std::string_view id) {
  fail(ErrorKind::NotFound,
       "no answer '{}' is remembered, and nothing with that id waits in review", excerpt(id));
}

/// Nothing if no conflict has this id.
std::optional<Feedback> settle_called(Session& session, std::string_view id, bool keep) {
  Library& library = session.library();
  sqlite::Transaction transaction(library.database());
  const std::optional<Conflict> conflict = conflict_called(library, id);
  if (!conflict) return std::nullopt;
  Feedback feedback = settle(library, *conflict, keep, session.by());
  transaction.commit();
  session.forget_stale();
  return feedback;
}

size_t count_given(const ConfirmOptions& options) {
  return !options.answer.empty() + !options.program.empty() + !options.as.empty();
}

/// What a confirmation is about. An asker can name only answers, and nothing in review.
Told subject_of(Session& session, std::string_view question, const ConfirmOptions& options) {
  Library& library = session.library();
  if (options.id.empty()) {
    const std::string asked = checked_question(question);
    Told told = last_answer(library, asked, session.by()).value_or(Told{.question = asked});
    // Whoever types both question and answer means them as they stand.
    told.leans &= count_given(options) == 0;
    return told;
  }
  std::optional<Told> told = answer_called(library, options.id);
  if (!told && !options.propose) {
    if (const auto waiting = waiting_called(library, options.id)) told = waiting->told;
    if (const auto conflict = conflict_called(library, options.id))
      told = Told{.question = conflict->item.question};
  }
  if (!told) refuse_unknown(options.id);
  if (trim(question).empty()) return *told;
  const std::string meant = checked_question(question);
  if (meant == told->asked) return *told;  // A follow-up stays as it was restated.
  if (meant != told->question) {
    if (told->asked.empty()) told->asked = told->question;
    told->pattern.clear();
    told->task.question.clear();
  }
  told->question = meant;
  told->leans = false;
  return *told;
}

Feedback reject_for(Session& session, const std::string& question, std::string_view id) {
  Library& library = session.library();
  sqlite::Transaction transaction(library.database());
  const Deposit deposit = deposits::called(library, id);
  Ruling rejection = deposits::rejection_of(question, deposit);
  if (!session.keeps_prompts()) rejection.question.clear();
  deposits::rule(library, deposit, rejection, {session.by()});
  transaction.commit();
  forget_answers_to(library, question);  // So that no slip confirms it.
  return {deposit.id, false, fmt::format("{} no longer answers this question.", deposit.id)};
}

Feedback dismissed(Library& library, const Waiting& waiting) {
  dismiss(library, waiting);
  forget_answers_to(library, waiting.told.question);
  return {
      waiting.id, false,
      waiting.is_a_miss() ? "The question no longer waits in review." : "That answer is dropped."};
}

}  // namespace

Feedback confirm(Session& session, Judges& judges, std::string_view question,
                 const ConfirmOptions& options) {
  if (count_given(options) > 1)
    fail(ErrorKind::InvalidInput, "give an answer, a program or a deposit, and only one of them");
  const bool is_as_it_is = count_given(options) == 0;
  if (!options.id.empty() && is_as_it_is && !options.propose) {
    if (auto settled = settle_called(session, options.id, true)) return *settled;
  }
  Library& library = session.library();
  const Told seen = subject_of(session, question, options);
  if (seen.leans) {
    fail(ErrorKind::InvalidInput,
         "{:?} needs the turns before it; give its id with a question that stands alone",
         excerpt(seen.question));
  }
  if (is_as_it_is && seen.is_cut_off)
    fail(ErrorKind::InvalidInput, "that answer was cut off; give the right one");
  if (is_as_it_is && seen.answer.empty() && seen.deposit.empty()) {
    fail(ErrorKind::NotFound,
         "no answer to this question is remembered; ask it first, or give the answer or a deposit");
  }
  Told told = seen;
  if (!is_as_it_is) {
    told = {.question = seen.question, .deposit = options.as, .path = seen.path};
    const Task given =
        checked({.question = seen.question, .answer = options.answer, .program = options.program});
    told.answer = trim(given.answer);
    told.task.program = given.program;
    if ((told.answer + told.deposit + given.program).empty())
      fail(ErrorKind::InvalidInput, "the answer is empty");
    if (!seen.deposit.empty() && !seen.answer.empty()) {
      told.note = fmt::format("It corrects {:?}.", excerpt(seen.answer, 200));
      told.source = seen.source;
    }
  }
  Confirmation confirmation(session, judges, std::move(told), options.run_programs);
  if (options.propose) return confirmation.propose();
  const std::optional<Waiting> item = waiting_called(library, options.id);
  Feedback feedback = confirmation.carry_out();
  stop_waiting(library, seen.question, is_as_it_is ? seen.answer : trim(options.answer));
  if (!seen.asked.empty()) stop_waiting(library, seen.asked);
  if (item && !item->is_a_miss()) {
    dismiss(library, *item);
  } else if (const size_t dropped = is_as_it_is ? 0 : drop_proposals(library, seen.question)) {
    feedback.effect +=
        fmt::format("\nThat settles {} in review.", count_of(dropped, "proposal", "proposals"));
  }
  return feedback;
}

Feedback reject(Session& session, Judges& judges, std::string_view asked, std::string_view as) {
  Library& library = session.library();
  const std::string question = checked_question(asked);
  std::string id(as);
  if (id.empty()) id = last_answer(library, question, session.by()).value_or(Told()).deposit;
  if (!id.empty()) return reject_for(session, question, id);
  if (const auto miss = miss_of(library, question)) return dismissed(library, *miss);
  ModelJudge judge(session, judges, session.request(), false);
  const Route route =
      plan(session, judge, question, {.run_programs = false, .only_known = true}).route;
  if (!route.source && !route.nearest)
    fail(ErrorKind::NotFound, "no deposit answers this question");
  return reject_for(session, question, route.source ? route.source->id : route.nearest->id);
}

Feedback reject_answer(Session& session, std::string_view id) {
  if (auto settled = settle_called(session, id, false)) return *settled;
  Library& library = session.library();
  if (const auto waiting = waiting_called(library, id)) return dismissed(library, *waiting);
  const std::optional<Told> told = answer_called(library, id);
  if (!told) refuse_unknown(id);
  if (!told->deposit.empty()) {
    const Deposit deposit = unchanged_deposit(library, *told);
    return reject_for(session, told->asked.empty() ? told->question : told->asked, deposit.id);
  }
  const std::optional<Waiting> miss = miss_of(library, told->question);
  if (!miss)
    fail(ErrorKind::InvalidInput, "that answer came from no deposit, and is not in review");
  return dismissed(library, *miss);
}

}  // namespace kvgraft::knowledge
