#include "answering/confirmation.h"

#include "answering/plan.h"
#include "base/error.h"
#include "base/text.h"
#include "deposits/body.h"
#include "deposits/edits.h"
#include "deposits/search.h"
#include "deposits/wording.h"
#include "fit/other_words.h"
#include "fit/same_wording.h"
#include "learning/keeping.h"
#include "learning/learn.h"
#include "learning/verifier.h"
#include "library/terms.h"
#include "library/words.h"
#include "review/conflicts.h"
#include "review/waiting.h"
#include "sandbox/variation.h"
#include "values/answers.h"
#include "values/mentions.h"

namespace kvgraft::knowledge {
namespace {

/// The values of a text, and its other words.
struct Statement {
  std::vector<Mention> values;
  std::vector<std::string> words;

  explicit Statement(std::string_view text) : values(find_mentions(Folded(text), today_or(""))) {
    std::string rest(text);
    for (const Mention& one : values)
      rest.replace(one.span.begin, one.end - one.span.begin, one.end - one.span.begin, ' ');
    words = search_words(rest);
  }
};

/// Whether a person's text gives this result, in any spelling. With `in_a_sentence`, one that has
/// values may stand among further words.
bool states(std::string_view text, std::string_view result, bool in_a_sentence = true) {
  if (same_answer(text, result) || same_answer(result, text)) return true;
  const Statement said(text);
  const Statement given(result);
  const auto is_same = [](const Mention& a, const Mention& b) {
    return same_answer(a.value, b.value) && (!a.unit || !b.unit || a.unit == b.unit);
  };
  if (!std::ranges::equal(said.values, given.values, is_same)) return false;
  if (given.values.empty() || !in_a_sentence) return said.words == given.words;
  return std::ranges::all_of(given.words, [&](const std::string& word) {
    return std::ranges::count(said.words, word) > 0;
  });
}

bool is_a_query(std::string_view text) {
  const std::vector<std::string_view> words = split_words(text);
  return !words.empty() && mentions_any(words[0], "select with") && mentions_any(text, "select") &&
         mentions_any(text, "from");
}

[[noreturn]] void refuse_changed(std::string_view id) {
  fail(ErrorKind::InvalidInput, "{} has changed since it gave that answer; ask again", id);
}

}  // namespace

Deposit unchanged_deposit(Library& library, const Told& told) {
  Deposit deposit = deposits::called(library, told.deposit);
  if (!told.stamp.empty() && told.stamp != deposit.answer_stamp()) refuse_changed(deposit.id);
  return deposit;
}

Confirmation::Confirmation(Session& session, Judges& judges, Told told, bool run_programs)
    : session_(session),
      library_(session.library()),
      judge_(session, judges, session.request(), false),
      options_{.run_programs = run_programs},
      how_(fit_options(options_, judge_)),
      told_(std::move(told)) {}

Feedback Confirmation::carry_out() {
  Task task = told_.task;
  if (task.question.empty()) task.question = question_;
  if (!task.sql.empty()) return of_code(task);
  // A program that prints nothing is itself the answer, and with no tests it is a mere text.
  const bool prints = trim(task.program) != trim(told_.answer);
  if (!task.program.empty() && (prints || !task.test.empty()) && options_.run_programs) {
    if (prints && told_.path.empty() && !may_vary(task.program)) task.answer = told_.answer;
    return of_code(task);
  }
  if (!told_.deposit.empty() && task.program.empty())
    return as_wording_of(unchanged_deposit(library_, told_));
  // After an answer from a file, a SELECT is a query on that file.
  if (!told_.path.empty() && is_a_query(told_.answer))
    return of_code({.question = question_, .sql = told_.answer});
  return of_text(std::string(trim(told_.answer)));
}

Feedback Confirmation::propose() {
  if (!told_.deposit.empty() && told_.answer.empty()) {
    const Deposit known = deposits::called(library_, told_.deposit);
    told_.source = known.id;
    told_.stamp = known.answer_stamp();
    told_.answer = wording_for(known).result;
  }
  if (!told_.task.program.empty() && told_.answer.empty()) {
    const Verdict verdict =
        verify({.question = question_}, told_.task.program, "", limits_of(session_), true);
    if (!verdict.passed())
      fail(ErrorKind::InvalidInput, "it cannot be proposed: {}", verdict.reason);
    told_.answer = verdict.answer;
  }
  told_.proposer = {Attester::Person, session_.by()};
  return {knowledge::propose(library_, ReviewItem::Why::Proposed, told_), true,
          "It waits in review, and counts once a curator has confirmed it.", true};
}

Feedback Confirmation::of_code(const Task& task) {
  const Learned learned =
      learn(session_, task, {.solve = false, .attach = told_.path, .confirmed = true});
  if (learned.entry.empty())
    fail(ErrorKind::InvalidInput, "it cannot be deposited: {}", learned.reason);
  std::string effect = fmt::format("The {} is deposited as {}.",
                                   task.sql.empty() ? "program" : "query", learned.entry);
  if (learned.arguments != "{}")
    effect += fmt::format(" It answers \"{}\".", excerpt(learned.question_template, 400));
  if (!learned.reason.empty()) effect += fmt::format(" Note that {}.", learned.reason);
  if (task.test.empty()) effect += " It gives:\n" + learned.answer;
  return {learned.entry, true, effect};
}

Feedback Confirmation::of_text(const std::string& text) {
  Deposit deposit = Deposit::of({.question = question_, .answer = text}, text);
  deposit.verifier.by_person = true;
  deposit.attestation.attested_by = Attester::Person;
  deposit.rung = "ready";
  deposit.passage = told_.passage;

  FitOptions by_wording = how_;
  by_wording.by_wording_alone = true;
  const std::vector<Fit> fits = fit_question(session_, question_, by_wording).fits;
  const Fit* fit = fits.empty() || !fits[0].missing().empty() ? nullptr : fits.data();
  if (fit != nullptr && fit->deposit.body.computes() && !fit->deposit.is_hearsay()) {
    if (std::optional<Feedback> done = beside_code(*fit, deposit)) return *done;
  }
  const std::optional<deposits::Example> same = deposits::find(library_, question_).example;
  if (!same || same->confirmed) return kept(deposit);
  const Deposit& old = same->deposit;
  deposit.question = old.question;  // One question has one history, however it is typed.
  if (old.stamp() == deposit.stamp() && old.passage == deposit.passage) {
    told_.question = old.question;
    return as_wording_of(old);
  }
  if (old.contradicts && !states(text, old.contradicts->result))
    deposit.contradicts = old.contradicts;
  return kept(deposit);
}

std::optional<Feedback> Confirmation::beside_code(const Fit& fit, Deposit& text) {
  Deposit code = fit.deposit;
  code.drop_correction();
  const Result result =
      run(code, fit.signature, fit.arguments, limits_of(session_), options_.run_programs);
  if (!result.answer) return std::nullopt;
  const bool is_own = fit.basis == Basis::Recalled && !fit.confirmed;
  const bool agrees = states(text.answer, *result.answer);
  // What runs afresh cannot keep a spelling, and what is spelled alike needs none.
  const bool is_plain = code.runs_afresh() ? states(text.answer, *result.answer, false)
                                           : text.answer == *result.answer;
  told_.answer = *result.answer;
  told_.stamp.clear();
  told_.pattern = fit.pattern;
  if (is_own) told_.question = code.question;
  if (is_plain) return as_wording_of(fit.deposit);
  if (agrees && !is_own && !code.runs_afresh()) return as_wording_of(fit.deposit, text.answer);

  const std::string remark =
      agrees ? fmt::format(" It is the result of {}, whose code stays.", code.id)
             : fmt::format(" {} gives {:?}, so it takes no other values until it is reviewed.",
                           code.id, excerpt(*result.answer));
  Deposit& carrier = is_own ? code : text;
  if (!agrees) carrier.contradicts = {code.stamp(), *result.answer};
  if (is_own) {
    code.correction = text.answer;
    if (code.runs_afresh()) code.corrected_result = *result.answer;
    code.verifier.by_person |= agrees;
    code.attestation.attested_by = Attester::Person;
  }
  return kept(carrier, remark);
}

Feedback Confirmation::kept(Deposit& deposit, const std::string& remark) {
  const deposits::Offered offered = keep(session_, deposit);
  deposits::embed(session_);
  std::string effect = fmt::format("The answer is deposited as {}.", deposit.id);
  if (offered.replaced) {
    effect += fmt::format(" It replaces {}; change {} can be undone.",
                          describe_answer(*offered.replaced), offered.event);
  }
  return {deposit.id, true, effect + remark};
}

Feedback Confirmation::as_wording_of(const Deposit& known, const std::string& spelling) {
  Wording wording = wording_for(known);
  const bool is_fixed = !known.runs_afresh() && !told_.stamp.empty() && !told_.answer.empty();
  if (is_fixed && !states(told_.answer, wording.result)) refuse_changed(known.id);
  if (!spelling.empty()) wording.ruling.answer = spelling;

  const bool is_own = deposit_key(question_) == known.key;
  sqlite::Transaction transaction(library_.database());
  Deposit now = deposits::called(library_, known.id);
  if (now.answer_stamp() != known.answer_stamp()) refuse_changed(known.id);
  Act act{session_.by()};
  if (!is_own) {
    act.cause = deposits::rule(library_, now, wording.ruling, act);
  } else {
    const bool is_its_result =
        !now.correction.empty() && !told_.answer.empty() && told_.answer != now.correction;
    deposits::vouch(library_, now, act.by, is_its_result);
  }
  for (const deposits::Example& other : deposits::examples_of(library_, question_)) {
    if (other.deposit.key != now.key && !deposits::is_rejected(library_, other.deposit, question_))
      deposits::rule(library_, other.deposit, deposits::rejection_of(question_, other.deposit),
                     act);
  }
  // The person has seen what it gives on this file.
  now.is_its_file = now.knows_types = true;
  if (!now.path.empty()) deposits::keep_path(library_, now);
  transaction.commit();
  deposits::embed(session_);
  return {known.id, true,
          is_own ? fmt::format("{} now has a person's word.", known.id)
                 : fmt::format("{} now answers this wording too.", known.id)};
}

/// The fit that recall would find, if the question had this pattern.
std::optional<Fit> Confirmation::fit_by(const Deposit& known, const std::string& pattern) {
  const auto candidate = pattern.empty()
                             ? std::nullopt
                             : candidate_of(session_, {known, Ruling{.pattern = pattern}}, how_);
  Question question(question_, how_.today, limits_of(session_));
  const auto reading = candidate ? read_same_wording(*candidate, question, true) : std::nullopt;
  return reading ? std::optional(fit_of(*candidate, *reading, question, Basis::Recalled))
                 : std::nullopt;
}

Confirmation::Wording Confirmation::wording_for(const Deposit& known) {
  if (deposit_key(question_) == known.key) return {Ruling(), known.told()};
  std::optional<Fit> fit = fit_by(known, told_.pattern);
  if (!fit || !fit->missing().empty())
    fit = fit_on_a_persons_word(session_, known, question_, how_);
  Ruling wording{question_hash(question_), Ruling::Verdict::Confirmed, question_, fit->pattern};
  wording.stamp = known.stamp();
  const Result result =
      run(known, fit->signature, fit->arguments, limits_of(session_), options_.run_programs);
  if (!result.answer) fail(ErrorKind::InvalidInput, "{}", result.explanation);
  const bool is_fixed = !known.runs_afresh() && !fit->depends_on_today;
  if (is_fixed && fit->arguments != fit->signature.example()) wording.answer = *result.answer;
  const std::optional<Fit> again = fit_by(known, wording.pattern);
  if (known.body.computes() && (!again || again->arguments != fit->arguments)) {
    fail(ErrorKind::InvalidInput,
         "the question's values cannot be told apart in the words of {}; learn it as a task of "
         "its own",
         known.id);
  }
  return {Ruling(std::move(wording)), *result.answer};
}

}  // namespace kvgraft::knowledge
