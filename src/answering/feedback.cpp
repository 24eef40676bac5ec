#include "answering/feedback.h"

#include <algorithm>

#include "answering/last_answer.h"
#include "answering/learn.h"
#include "answering/router.h"
#include "base/error.h"
#include "base/text.h"
#include "solutions/apply.h"
#include "solutions/fit.h"
#include "solutions/search.h"
#include "solutions/solutions.h"
#include "solutions/tasks.h"

namespace kvgraft::knowledge {
namespace {

/// Of each kind, for one deposit. All of them are read whenever it is.
constexpr size_t kMaxWordings = 256;

Solution deposit_called(Library& library, std::string_view id) {
  const std::optional<StoredEntry> entry = library.find(id);
  std::optional<Solution> solution = entry ? solutions::at(library, *entry) : std::nullopt;
  if (!solution)
    fail(ErrorKind::NotFound, "there is no deposit '{}' (see kvgraft ls)", excerpt(id));
  return std::move(*solution);
}

/// Changes a deposit as it is now, whatever others have done to it since we read it.
void amend(Library& library, std::string_view id, const std::function<void(Solution&)>& change) {
  sqlite::Transaction transaction(library.database());
  Solution solution = deposit_called(library, id);
  const Solution before = solution;
  change(solution);
  if (std::max(solution.wordings.size(), solution.rejected.size()) > kMaxWordings) {
    fail(ErrorKind::InvalidInput, "{} cannot keep more than {} wordings", solution.id,
         kMaxWordings);
  }
  if (solution.wordings != before.wordings || solution.rejected != before.rejected ||
      solution.confirmed != before.confirmed) {
    solutions::put(library, solution);
  }
  transaction.commit();
}

void drop_wording(Solution& solution, std::string_view question) {
  std::erase_if(solution.wordings, [&](const Wording& wording) {
    return canonical_question(wording.question) == canonical_question(question);
  });
}

void add_rejection(Library& library, std::string_view id, const std::string& question) {
  amend(library, id, [&](Solution& solution) {
    drop_wording(solution, question);
    solution.rejected[question_hash(question)] = question;
  });
}

/// The asked question with the deposit's values in place of its own.
std::string pattern_of(const Pairing& pairing) {
  std::vector<Edit> edits;
  for (const Change& number : pairing.numbers) {
    if (number.changed()) edits.push_back({{number.now.begin, number.now.end}, number.old.text});
  }
  for (const Replacement& value : pairing.values) {
    if (value.changed()) edits.push_back({{value.now.begin, value.now.end}, value.old.written});
  }
  return edited(pairing.asked, std::move(edits));
}

/// Finds out which of the question's values are the deposit's parameters, and what it then answers.
Wording wording_for(Session& session, const Solution& solution, const std::string& question,
                    bool run_programs) {
  if (solution.is_text()) return {question, question};
  const Limits limits{.cancel = session.request().cancel};
  Meanings meanings([&] { return session.embedder(); });
  Judge judge(question, meanings, limits);
  Fit fit;
  for (size_t i = 0; i <= solution.wordings.size() && !fit; ++i)
    fit = judge.same_wording({solution, i});
  if (!fit) fit = judge.confirmed({solution});
  const bool has_values = !find_digits(question).empty() || !find_values(question).empty();
  if (!fit && has_values) {
    fail(ErrorKind::InvalidInput,
         "the question's values do not pair with those of {}; learn it as a task of its own",
         solution.id);
  }
  if (!fit || !fit.pairings.front().changes_anything()) return {question, question};
  const Applied applied = apply(solution, fit.pairings, limits, run_programs);
  if (!applied.answer)
    fail(ErrorKind::InvalidInput, "{} cannot answer this question. {}", solution.id,
         applied.explanation);
  return {question, pattern_of(fit.pairings.front()), solution.file.empty() ? *applied.answer : ""};
}

Feedback confirm_as(Session& session, const std::string& question, std::string_view id,
                    bool run_programs) {
  Library& library = session.library();
  const Solution deposit = deposit_called(library, id);
  const bool is_own = solution_key(question) == deposit.key;
  const Wording wording =
      is_own ? Wording{} : wording_for(session, deposit, question, run_programs);
  const std::optional<Solution> other = solutions::find(library, question).solution;
  if (other && other->key != deposit.key) add_rejection(library, other->id, question);
  amend(library, id, [&](Solution& solution) {
    solution.lift_rejection(question);
    solution.confirmed |= is_own;
    if (is_own || std::ranges::count(solution.wordings, wording) > 0) return;
    drop_wording(solution, question);
    solution.wordings.push_back(wording);
  });
  solutions::embed(session);
  return {deposit.id, true,
          is_own ? fmt::format("{} now has a person's word.", deposit.id)
                 : fmt::format("{} now answers this wording too.", deposit.id)};
}

Feedback deposit_confirmed(Session& session, const Task& task, const std::string& path) {
  const Learned learned =
      learn(session, task, {.solve = false, .lazy = true, .attach = path, .confirmed = true});
  if (learned.entry.empty())
    fail(ErrorKind::InvalidInput, "it cannot be deposited: {}", learned.reason);
  return {learned.entry, true, fmt::format("The answer is deposited as {}.", learned.entry)};
}

}  // namespace

Feedback confirm(Session& session, std::string_view asked, const ConfirmOptions& options) {
  const std::string question = checked_question(asked);
  if (!options.answer.empty() && !options.as.empty()) {
    fail(ErrorKind::InvalidInput, "give an answer or a deposit, not both");
  }
  if (!options.as.empty()) return confirm_as(session, question, options.as, options.run_programs);
  if (!options.answer.empty())
    return deposit_confirmed(session, {.question = question, .answer = options.answer}, "");

  const std::optional<LastAnswer> last = last_answer(session.library(), question);
  if (!last || last->answer.empty()) {
    fail(ErrorKind::NotFound,
         "no answer to this question is remembered; ask it first, or give the answer or a deposit");
  }
  if (!last->sql.empty())
    return deposit_confirmed(session, {.question = question, .sql = last->sql}, last->path);
  // A program that prints nothing is itself the answer.
  if (!last->program.empty() && last->program != last->answer && options.run_programs) {
    return deposit_confirmed(
        session, {.question = question, .answer = last->answer, .program = last->program}, "");
  }
  if (!last->deposit.empty() && last->program.empty())
    return confirm_as(session, question, last->deposit, options.run_programs);
  return deposit_confirmed(session, {.question = question, .answer = last->answer}, "");
}

Feedback reject(Session& session, std::string_view asked, std::string_view as) {
  const std::string question = checked_question(asked);
  std::string id(as);
  if (id.empty()) id = last_answer(session.library(), question).value_or(LastAnswer{}).deposit;
  if (id.empty()) {
    const Route route = route_to_deposit(session, question).route;
    if (!route.source && !route.nearest)
      fail(ErrorKind::NotFound, "no deposit answers this question");
    id = route.source ? route.source->id : route.nearest->id;
  }
  add_rejection(session.library(), id, question);
  // What was rejected must not be confirmed by a slip.
  remember_answer(session.library(), question, {});
  solutions::embed(session);
  return {id, false, fmt::format("{} no longer answers this question.", id)};
}

}  // namespace kvgraft::knowledge
