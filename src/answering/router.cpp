#include "answering/router.h"

#include <fmt/format.h>

#include <algorithm>

#include "documents/route.h"
#include "solutions/fit.h"
#include "solutions/search.h"
#include "solutions/solutions.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMaxSameWording = 4;
constexpr size_t kCandidates = 24;
/// How many of them are compared by the vectors of their words, which takes the embedder's time.
constexpr size_t kThoroughCandidates = 3;
/// A deposit that has neither this similarity nor this share of a question's words is unrelated.
constexpr double kMinSimilarity = 0.5;
constexpr double kMinCoverage = 0.25;
/// Below this similarity, the words that they share are only such as "how many".
constexpr double kMinSimilarityWithWords = 0.3;
/// A worked example must have this share. A word with another ending counts only in part.
constexpr double kMinExampleCoverage = 1.0 / 3;
/// A text must be this much nearer to a question than any other text is.
constexpr double kMinLead = 0.04;

class DepositRouter {
 public:
  DepositRouter(Session& session, std::string_view question)
      : session_(session),
        question_(question),
        meanings_([&session] { return session.embedder(); }),
        judge_(question, meanings_, {.cancel = session.request().cancel}) {}

  Routed run() && {
    Library& library = session_.library();
    const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
    solutions::Lookup lookup = solutions::find(library, question_);
    if (lookup.ambiguous) {
      explain("Deposits that differ from it only in style have different answers.");
    } else if (!exact(lookup) &&
               !same_wording(solutions::with_same_words(library, question_, kCandidates))) {
      explain("No deposit has this wording.");
      other_words();
    }
    if (!routed_.fits.empty()) routed_.route.source = routed_.fits.front().solution.source();
    return std::move(routed_);
  }

 private:
  bool exact(solutions::Lookup& lookup) {
    if (!lookup.solution || lookup.solution->rejects(question_)) return false;
    Candidate candidate{std::move(*lookup.solution), lookup.wording};
    const Solution& solution = candidate.solution;
    explain(fmt::format(lookup.wording == 0 ? fmt::runtime("This question is deposited as {}.")
                                            : fmt::runtime("This question was confirmed for {}."),
                        solution.id));
    const bool has_own_values = solution.question(lookup.wording) != candidate.pattern();
    Fit fit = has_own_values ? judge_.same_wording(candidate) : Fit{{Pairing{}}};
    // With no file to look in, the values cannot be found; using the deposit will say so.
    if (!fit) fit.pairings.push_back({});
    return accept(Match::Exact, std::move(candidate), std::move(fit));
  }

  bool same_wording(const std::vector<Candidate>& candidates) {
    for (const Candidate& candidate : candidates) {
      if (routed_.fits.size() == kMaxSameWording || candidate.solution.rejects(question_)) continue;
      if (Fit fit = judge_.same_wording(candidate))
        accept(Match::SameWording, candidate, std::move(fit));
    }
    if (routed_.fits.empty()) return false;
    explain(fmt::format("{} has the same wording with other values.",
                        routed_.fits.front().solution.id));
    return true;
  }

  void other_words() {
    std::vector<Candidate> found = solutions::nearest(session_, meanings_, question_, kCandidates);
    std::erase_if(found, [](const Candidate& one) {
      return one.coverage == 0 && one.cosine < kMinSimilarity;
    });
    // The surest evidence first: the same terms, then a deposit's other wordings, then meaning.
    std::vector<std::string> objections(found.size());
    for (int pass = 0; pass < 3; ++pass) {
      for (size_t i = 0; i < found.size(); ++i) {
        const Candidate& candidate = found[i];
        // Questions on data differ in a word or two, so the one that fits may be far down the list.
        const bool is_on_data =
            candidate.solution.is_query() || !candidate.solution.parameters.empty();
        if (i >= kThoroughCandidates && (pass == 2 || !is_on_data)) continue;
        if (pass == 1 && !candidate.solution.is_query() && candidate.solution.wordings.empty())
          continue;
        Fit fit = judge_.other_words(
            candidate, std::span(found).first(pass == 0 ? 0 : found.size()), pass == 2);
        objections[i] = fit ? objection_to(candidate, found, pass == 2) : fit.objection;
        if (!objections[i].empty()) continue;
        explain(fmt::format("{} asks the same in other words.", candidate.solution.id));
        accept(Match::Reworded, candidate, std::move(fit));
        return;
      }
    }
    const auto nearest = std::ranges::find_if(found, [&](const Candidate& one) {
      const bool may_be_near = one.cosine >= kMinSimilarityWithWords || !meanings_.of(question_);
      return one.cosine >= kMinSimilarity || (one.coverage >= kMinCoverage && may_be_near);
    });
    if (nearest == found.end() || objections[nearest - found.begin()].empty()) return;
    explain(fmt::format("The nearest, {}, does not fit: {}.", nearest->solution.id,
                        objections[nearest - found.begin()]));
    found.erase(found.begin(), nearest);
    routed_.route.nearest = found.front().solution.source();
    routed_.near = std::move(found);
  }

  /// What speaks against a deposit that would fit if it were alone.
  std::string objection_to(const Candidate& candidate, std::span<const Candidate> found,
                           bool by_meaning) {
    const Solution& solution = candidate.solution;
    if (solution.rejects(question_)) return "it was rejected for this question";
    if (judge_.is_near_a_rejection(candidate)) return "it was rejected for a question like this";
    const auto rival = std::ranges::find_if(found, [&](const Candidate& other) {
      return other.solution.answer != solution.answer && other.cosine > candidate.cosine - kMinLead;
    });
    const bool is_contested = by_meaning && solution.is_text() && rival != found.end();
    return is_contested ? fmt::format("{} is about as near", rival->solution.id) : "";
  }

  bool accept(Match match, Candidate candidate, Fit fit) {
    routed_.match = match;
    routed_.fits.push_back(
        {std::move(candidate.solution), std::move(fit.pairings), candidate.wording});
    return true;
  }

  void explain(std::string step) { routed_.route.explanation.push_back(std::move(step)); }

  Session& session_;
  std::string_view question_;
  Meanings meanings_;
  Judge judge_;
  Routed routed_;
};

}  // namespace

Routed route_to_deposit(Session& session, std::string_view question) {
  return DepositRouter(session, question).run();
}

std::optional<Solution> find_example(Library& library, std::string_view question) {
  for (Candidate& candidate : solutions::sharing_words(library, question, 1)) {
    const Solution& solution = candidate.solution;
    const bool is_a_plain_program = !solution.task.program.empty() && solution.file.empty();
    if (candidate.coverage >= kMinExampleCoverage && is_a_plain_program &&
        !solution.rejects(question)) {
      return std::move(candidate.solution);
    }
  }
  return std::nullopt;
}

void route_elsewhere(Session& session, std::string_view question, const AskOptions& options,
                     Routed& routed) {
  Route& route = routed.route;
  if (route.source) route.nearest = std::exchange(route.source, std::nullopt);
  routed.match = Match::None;
  routed.fits.clear();
  if (options.only_known) return;

  documents::Routed found =
      documents::route(session, question, options.history, options.within, options.passages);
  std::ranges::move(found.explanation, std::back_inserter(route.explanation));
  routed.passages = std::move(found.passages);
  if (!routed.passages.empty()) {
    routed.match = Match::Passage;
    route.source = routed.passages.front().source;
    return;
  }
  const bool wants_an_example = options.via != Via::Auto && options.within.empty();
  if (auto example = wants_an_example ? find_example(session.library(), question) : std::nullopt) {
    routed.match = Match::Example;
    route.source = example->source();
    routed.fits.push_back({std::move(*example)});
  } else if (!route.nearest) {
    route.explanation.emplace_back("Nothing in the library is relevant.");
  }
}

Routed route(Session& session, std::string_view question, const AskOptions& options) {
  Routed routed = options.within.empty() ? route_to_deposit(session, question) : Routed{};
  if (routed.fits.empty()) route_elsewhere(session, question, options, routed);
  return routed;
}

}  // namespace kvgraft::knowledge
