#pragma once

#include <string_view>
#include <vector>

#include "documents/documents.h"
#include "library/session.h"
#include "solutions/pairing.h"
#include "solutions/solution.h"

namespace kvgraft::knowledge {

enum class Match {
  None,
  Exact,        ///< The question is deposited; see `solutions::find`.
  SameWording,  ///< It is deposited with other values.
  Reworded,     ///< A deposit asks the same in other words.
  Example,      ///< A deposit does not fit, and shares most of its words.
  Passage,
};

/// A deposit that fits a question, and the ways in which their values may pair.
struct Fitting {
  Solution solution;
  std::vector<Pairing> pairings;
  size_t wording = 0;
};

struct Routed {
  Match match = Match::None;
  /// Best first. There is more than one only if several have the same wording.
  std::vector<Fitting> fits;
  std::vector<Candidate> near;  ///< Deposits that do not fit, nearest first.
  std::vector<documents::Passage> passages;
  Route route;
};

/// Looks for a deposit that fits: the question itself, then its wording, then its meaning. Only the
/// last step loads the embedder. No program runs.
Routed route_to_deposit(Session& session, std::string_view question);

/// The deposit that shares most of the question's words, to show a model as a worked example.
std::optional<Solution> find_example(Library& library, std::string_view question);

/// Goes on where no deposit fits, or where one turned out not to: to a passage, or to an example if
/// `options` insist on the model.
void route_elsewhere(Session& session, std::string_view question, const AskOptions& options,
                     Routed& routed);

/// Both of the above, as far as `options` allow.
Routed route(Session& session, std::string_view question, const AskOptions& options);

}  // namespace kvgraft::knowledge
