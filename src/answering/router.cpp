#include "answering/router.h"

#include <fmt/format.h>

namespace kvgraft::knowledge {
namespace {

/// A method fits few questions, so a solution must cover more of one than a passage has to.
constexpr double kMinCoverage = 0.5;
constexpr size_t kMaxSameWording = 4;

Routed find_solution(Library& library, std::string_view question) {
  Routed routed;
  std::vector<std::string>& steps = routed.route.explanation;
  auto [solution, ambiguous] = solutions::find(library, question);
  if (solution) {
    steps.push_back(fmt::format("This question is deposited as {}.", solution->id));
    routed.match = Match::Exact;
    routed.solutions.push_back(std::move(*solution));
    return routed;
  }
  if (!ambiguous)
    routed.solutions = solutions::with_same_wording(library, question, kMaxSameWording);
  if (!routed.solutions.empty()) {
    steps.push_back(
        fmt::format("{} has the same wording with other numbers.", routed.solutions.front().id));
    routed.match = Match::SameWording;
    return routed;
  }
  steps.emplace_back(ambiguous ? "Deposits that differ from it only in form have different answers."
                               : "No deposit has this wording.");
  if (auto similar = solutions::most_similar(library, question)) {
    steps.push_back(fmt::format("The nearest, {}, covers {:.0f}% of its words; {:.0f}% are needed.",
                                similar->solution.id, 100 * similar->coverage, 100 * kMinCoverage));
    if (similar->coverage < kMinCoverage) return routed;
    routed.match = Match::Similar;
    routed.coverage = similar->coverage;
    routed.solutions.push_back(std::move(similar->solution));
  }
  return routed;
}

}  // namespace

Routed route_to_solution(Library& library, std::string_view question) {
  const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
  Routed routed = find_solution(library, question);
  if (!routed.solutions.empty()) routed.route.source = routed.solutions.front().source();
  return routed;
}

Routed route(Library& library, std::string_view question, size_t passages) {
  const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
  Routed routed = route_to_solution(library, question);
  if (routed.match == Match::Exact || routed.match == Match::SameWording) return routed;

  std::vector<std::string>& steps = routed.route.explanation;
  std::vector<documents::Passage> found = documents::search(library, question, passages);
  if (!found.empty()) {
    const documents::Passage& best = found.front();
    steps.push_back(fmt::format("The best passage, {} of {}, covers {:.0f}% of its words.",
                                best.source.location, best.source.name, 100 * best.coverage));
    if (best.coverage > routed.coverage) {
      routed.match = Match::Passage;
      routed.route.source = best.source;
      routed.solutions.clear();
      routed.passages = std::move(found);
    }
  }
  if (routed.match == Match::None) steps.emplace_back("Nothing in the library is relevant.");
  return routed;
}

}  // namespace kvgraft::knowledge
