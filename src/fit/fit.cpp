#include "fit/fit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "deposits/index.h"
#include "deposits/search.h"
#include "fit/call.h"
#include "fit/follow_up.h"
#include "fit/other_words.h"
#include "fit/same_wording.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMostWithSameEnds = 32;
constexpr size_t kMostWithSameWords = 12;
constexpr size_t kMostFollowedTurns = 8;

/// The arguments that the question leaves no doubt about, or that `reader` calls.
std::optional<Reading> read_grounded(const Candidate& candidate, Question& question,
                                     const std::function<const Judge*()>& judge,
                                     std::string& objection) {
  Grounding grounding(candidate, question, {});
  objection = grounding.objection();
  if (!objection.empty()) return std::nullopt;
  std::optional<Reading> reading = call_on(candidate, grounding, question, nullptr);
  if (const Judge* found = reading ? nullptr : judge())
    reading = call_on(candidate, grounding, question, found->reader);
  if (!reading) objection = "it takes a judge to tell which of its values is which";
  return reading;
}

bool is_hearsay(const Fit& fit) {
  return deposits::Example{fit.deposit, fit.confirmed}.is_hearsay();
}

/// Unless there is nothing else.
void drop_hearsay(std::vector<Fit>& fits) {
  if (!std::ranges::all_of(fits, is_hearsay)) std::erase_if(fits, is_hearsay);
}

class Steps {
 public:
  Steps(Session& session, std::string_view question, const FitOptions& options)
      : session_(session),
        library_(session.library()),
        question_(std::string(question), options.today, limits_of(session)),
        options_(options) {}

  Fitting run() && {
    if (recall()) {
      // Hearsay on this very question gives way to a deposit that has been checked for its wording.
      if (fitting_.fits.empty() || !is_hearsay(fitting_.fits[0])) return std::move(fitting_);
      Fitting recalled = std::exchange(fitting_, {});
      return same_wording() && !is_hearsay(fitting_.fits[0]) ? std::move(fitting_) : recalled;
    }
    if (same_wording() || options_.by_wording_alone) return std::move(fitting_);
    explain("No deposit has this wording.");
    const std::optional<Fit> last = last_turn();
    if (last && follow(*last, nullptr)) return std::move(fitting_);
    Fitting other = fit_other_words(session_, question_, options_);
    drop_hearsay(other.fits);
    const bool is_whole = !other.fits.empty() && other.fits.front().missing().empty();
    if (last && !is_whole && follow(*last, options_.judge())) return std::move(fitting_);
    other.explanation.insert(other.explanation.begin(), fitting_.explanation.begin(),
                             fitting_.explanation.end());
    if (!other.near.empty()) other.obstacle = question_.obstacle_to(other.near.front());
    return other;
  }

 private:
  /// Whether the search is over, which it also is if deposits disagree.
  bool recall() {
    const auto [example, ambiguous] = deposits::find(library_, question_.text());
    if (ambiguous) explain("Deposits that differ from it only in style have different answers.");
    if (!example || is_rejected(example->deposit)) return ambiguous;
    const Deposit& deposit = example->deposit;
    explain(fmt::format(example->confirmed ? fmt::runtime("This question was confirmed for {}.")
                                           : fmt::runtime("This question is deposited as {}."),
                        deposit.id));
    const Candidate own = *candidate_of(session_, {deposit}, options_);
    Fit fit{deposit,         own.signature,       own.signature.example(),
            Basis::Recalled, example->question(), question_.text()};
    if (example->confirmed) {
      // An earlier release confirmed some wordings without finding their values.
      std::string objection;
      const std::optional<Candidate> candidate = candidate_of(session_, *example, options_);
      const std::optional<Reading> reading =
          candidate ? read_same_wording(*candidate, question_, true) : std::nullopt;
      const auto grounded =
          reading ? reading : read_grounded(own, question_, FitOptions().judge, objection);
      const Fit read =
          grounded ? fit_of(reading ? *candidate : own, *grounded, question_, Basis::Recalled)
                   : fit;
      const bool has_own_values = example->pattern() != example->question();
      if (has_own_values && example->confirmed->answer.empty() && !deposit.lack_of_file() &&
          (!grounded || own.signature.parameters.empty() || !read.missing().empty())) {
        return false;
      }
      if (read.missing().empty()) fit = read;
      fit.confirmed = example->confirmed;
    }
    fitting_.fits.push_back(std::move(fit));
    return true;
  }

  bool same_wording() {
    const std::vector<int64_t> rows =
        deposits::rows_with_same_ends(library_, question_.text(), kMostWithSameEnds);
    for (const int64_t row : rows) try_wording(row);
    if (fitting_.fits.empty() && rows.size() == kMostWithSameEnds) {
      for (const Hit& hit :
           deposits::Search(session_, question_.text()).by_words(kMostWithSameWords))
        try_wording(hit.row);
    }
    if (fitting_.fits.empty()) return false;
    // A wording that takes the values as they are is the one that was meant.
    const auto liberties = [](const Fit& fit) {
      return std::pair(fit.ambiguous.size(), fit.notes.size());
    };
    std::vector<Fit>& fits = fitting_.fits;
    drop_hearsay(fits);
    const auto fewest = liberties(std::ranges::min(fits, {}, liberties));
    std::erase_if(fits, [&](const Fit& fit) { return liberties(fit) != fewest; });
    if (fewest.first > 0) fits.resize(1);
    explain(fmt::format("{} has the same wording with other values.",
                        fitting_.fits.front().deposit.id));
    return true;
  }

  void try_wording(int64_t row) {
    const std::optional<deposits::Example> example = deposits::example_at(library_, row);
    const auto candidate = example ? candidate_of(session_, *example, options_) : std::nullopt;
    const auto reading = candidate ? read_same_wording(*candidate, question_) : std::nullopt;
    if (reading && !is_rejected(candidate->deposit))
      fitting_.fits.push_back(fit_of(*candidate, *reading, question_, Basis::Rebound));
  }

  /// The deposit that the last question was about, with its arguments.
  std::optional<Fit> last_turn() {
    const auto is_the_users = [](const Message& message) { return message.role == "user"; };
    const auto turns = std::views::reverse(options_.history);
    const auto last = std::ranges::find_if(turns, is_the_users);
    if (last == turns.end() || !may_follow_up(question_.text()) ||
        last->content.size() > kMaxQuestionBytes)
      return std::nullopt;
    FitOptions earlier = options_;
    earlier.history = {options_.history.begin(), last.base() - 1};
    earlier.history =
        earlier.history.last(std::min(earlier.history.size(), 2 * kMostFollowedTurns));
    Fitting before = fit_question(session_, repair_utf8(trim(last->content)), earlier);
    if (before.fits.empty() || before.fits.front().arguments.empty()) return std::nullopt;
    return std::move(before.fits.front());
  }

  bool follow(const Fit& last, const Judge* judge) {
    std::optional<Fit> fit = follow_up(last, question_, judge);
    if (!fit || is_rejected(fit->deposit)) return false;
    explain(fmt::format("It follows up on \"{}\".", excerpt(last.restated, 400)));
    fitting_.fits.push_back(std::move(*fit));
    return true;
  }

  bool is_rejected(const Deposit& deposit) {
    return deposits::is_rejected(library_, deposit, question_.text());
  }
  void explain(std::string step) { fitting_.explanation.push_back(std::move(step)); }

  Session& session_;
  Library& library_;
  Question question_;
  const FitOptions& options_;
  Fitting fitting_;
};

}  // namespace

Fitting fit_question(Session& session, std::string_view question, const FitOptions& options) {
  if (deposits::is_empty(session.library())) return {};
  return Steps(session, question, options).run();
}

Fit fit_on_a_persons_word(Session& session, const Deposit& deposit, std::string_view text,
                          const FitOptions& options) {
  if (auto lack = deposit.lack_of_file()) fail(ErrorKind::InvalidInput, "{}", *lack);
  Question question(std::string(text), options.today, limits_of(session));
  const Candidate own = *candidate_of(session, {deposit}, options);
  if (!deposit.body.computes()) return fit_of(own, {}, question, Basis::Recalled);
  std::string objection;
  std::optional<Reading> reading = read_same_wording(own, question, true);
  if (!reading) reading = read_grounded(own, question, options.judge, objection);
  if (reading) {
    Fit fit = fit_of(own, *reading, question, Basis::Recalled);
    if (fit.missing().empty()) return fit;
    objection = fmt::format("it has no clear value for {}", fmt::join(fit.missing(), " or "));
  }
  fail(ErrorKind::InvalidInput,
       "the question cannot be a wording of {}: {}; learn it as a task of its own", deposit.id,
       objection);
}

}  // namespace kvgraft::knowledge
