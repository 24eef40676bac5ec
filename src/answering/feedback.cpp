#include "answering/feedback.h"

#include "answering/last_answer.h"
#include "answering/plan.h"
#include "base/error.h"
#include "base/text.h"
#include "deposits/body.h"
#include "deposits/search.h"
#include "deposits/wording.h"
#include "fit/other_words.h"
#include "fit/same_wording.h"
#include "learning/learn.h"
#include "learning/tasks.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

/// Rules on a deposit as it is now, whatever others have done to it since we read it.
void add_ruling(Library& library, std::string_view id, const Ruling& ruling) {
  sqlite::Transaction transaction(library.database());
  deposits::rule(library, deposits::called(library, id), ruling);
  transaction.commit();
}

Ruling rejection_of(const std::string& question) {
  return {question_hash(question), Ruling::Verdict::Rejected, question};
}

class Confirmation {
 public:
  Confirmation(Session& session, Judges& judges, std::string question, bool run_programs)
      : session_(session),
        library_(session.library()),
        judge_(session, judges, session.request(), false),
        options_{.run_programs = run_programs},
        question_(std::move(question)) {}

  Feedback of_last_answer() {
    const LastAnswer last = recollect();
    if (last.answer.empty()) {
      fail(ErrorKind::NotFound,
           "no answer to this question is remembered; ask it first, or give the answer or a "
           "deposit");
    }
    if (!last.sql.empty()) return deposit({.question = question_, .sql = last.sql}, last.path);
    // A program that prints nothing is itself the answer.
    if (!last.program.empty() && last.program != last.answer && options_.run_programs)
      return deposit({.question = question_, .answer = last.answer, .program = last.program}, "");
    if (!last.deposit.empty() && last.program.empty())
      return as_wording_of(last.deposit, last.pattern);
    return deposit({.question = question_, .answer = last.answer}, "");
  }

  /// After an answer from a file, a SELECT is a query on that file.
  Feedback of_text(const std::string& text) {
    const LastAnswer last = recollect();
    const std::vector<std::string_view> words = split_words(text);
    const bool is_a_query = !last.path.empty() && !words.empty() &&
                            mentions_any(words[0], "select with") && mentions_any(text, "select") &&
                            mentions_any(text, "from");
    return is_a_query ? deposit({.question = question_, .sql = text}, last.path)
                      : deposit({.question = question_, .answer = text}, "");
  }

  /// `pattern` says where the question has its arguments, if that is known.
  Feedback as_wording_of(std::string_view id, const std::string& pattern = "") {
    const Deposit known = deposits::called(library_, id);
    const bool is_own = deposit_key(question_) == known.key;
    const std::optional<Ruling> wording =
        is_own ? std::nullopt : std::optional(wording_for(known, pattern));
    const std::optional<deposits::Example> other = deposits::find(library_, question_).example;
    if (other && other->deposit.key != known.key)
      add_ruling(library_, other->deposit.id, rejection_of(question_));
    wording ? add_ruling(library_, id, *wording) : vouch_for(id);
    deposits::embed(session_);
    return {known.id, true,
            is_own ? fmt::format("{} now has a person's word.", known.id)
                   : fmt::format("{} now answers this wording too.", known.id)};
  }

 private:
  /// A question that followed on from another is confirmed as it was restated.
  LastAnswer recollect() {
    LastAnswer last = last_answer(library_, question_).value_or(LastAnswer());
    if (!last.restated.empty()) question_ = last.restated;
    return last;
  }

  void vouch_for(std::string_view id) {
    sqlite::Transaction transaction(library_.database());
    Deposit own = deposits::called(library_, id);
    if (deposits::is_rejected(library_, own, question_))
      deposits::rule(library_, own, {question_hash(question_)});
    if (!std::exchange(own.verifier.by_person, true)) {
      own.settled.clear();  // A person's word settles doubts about its parameters.
      deposits::put(library_, own);
    }
    transaction.commit();
  }

  /// The fit that recall would find, if the question had this pattern.
  std::optional<Fit> fit_by(const Deposit& known, const std::string& pattern,
                            const FitOptions& how) {
    const auto candidate = pattern.empty()
                               ? std::nullopt
                               : candidate_of(session_, {known, Ruling{.pattern = pattern}}, how);
    Question question(question_, how.today, {.cancel = session_.request().cancel});
    const auto reading = candidate ? read_same_wording(*candidate, question, true) : std::nullopt;
    return reading ? std::optional(fit_of(*candidate, *reading, question, Basis::Recalled))
                   : std::nullopt;
  }

  Ruling wording_for(const Deposit& known, const std::string& pattern) {
    const FitOptions how = fit_options(options_, judge_);
    std::optional<Fit> fit = fit_by(known, pattern, how);
    if (!fit || !fit->missing().empty())
      fit = fit_on_a_persons_word(session_, known, question_, how);
    Ruling wording{question_hash(question_), Ruling::Verdict::Confirmed, question_, fit->pattern};
    const Result result = run(known, fit->signature, fit->arguments,
                              {.cancel = session_.request().cancel}, options_.run_programs);
    if (!result.answer) fail(ErrorKind::InvalidInput, "{}", result.explanation);
    const bool is_fixed = !known.runs_afresh() && !fit->depends_on_today;
    if (is_fixed && fit->arguments != fit->signature.example()) wording.answer = *result.answer;
    const std::optional<Fit> again = fit_by(known, wording.pattern, how);
    if (known.body.computes() && (!again || again->arguments != fit->arguments)) {
      fail(ErrorKind::InvalidInput,
           "the question's values cannot be told apart in the words of {}; learn it as a task of "
           "its own",
           known.id);
    }
    return wording;
  }

  Feedback deposit(const Task& task, const std::string& path) {
    const Learned learned =
        learn(session_, task, {.solve = false, .attach = path, .confirmed = true});
    if (learned.entry.empty())
      fail(ErrorKind::InvalidInput, "it cannot be deposited: {}", learned.reason);
    if (task.sql.empty())
      return {learned.entry, true, fmt::format("The answer is deposited as {}.", learned.entry)};
    return {
        learned.entry, true,
        fmt::format("The query is deposited as {}. It gives:\n{}", learned.entry, learned.answer)};
  }

  Session& session_;
  Library& library_;
  ModelJudge judge_;
  const AskOptions options_;
  std::string question_;
};

}  // namespace

Feedback confirm(Session& session, Judges& judges, std::string_view question,
                 const ConfirmOptions& options) {
  Confirmation confirmation(session, judges, checked_question(question), options.run_programs);
  if (!options.answer.empty() && !options.as.empty()) {
    fail(ErrorKind::InvalidInput, "give an answer or a deposit, not both");
  }
  if (!options.as.empty()) return confirmation.as_wording_of(options.as);
  return options.answer.empty() ? confirmation.of_last_answer()
                                : confirmation.of_text(options.answer);
}

Feedback reject(Session& session, Judges& judges, std::string_view asked, std::string_view as) {
  const std::string question = checked_question(asked);
  std::string id(as);
  if (id.empty()) id = last_answer(session.library(), question).value_or(LastAnswer{}).deposit;
  if (id.empty()) {
    ModelJudge judge(session, judges, session.request(), false);
    const Route route =
        plan(session, judge, question, {.run_programs = false, .only_known = true}).route;
    if (!route.source && !route.nearest)
      fail(ErrorKind::NotFound, "no deposit answers this question");
    id = route.source ? route.source->id : route.nearest->id;
  }
  add_ruling(session.library(), id, rejection_of(question));
  // What was rejected must not be confirmed by a slip.
  remember_answer(session.library(), question, {});
  return {id, false, fmt::format("{} no longer answers this question.", id)};
}

}  // namespace kvgraft::knowledge
