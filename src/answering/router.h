#pragma once

#include <string_view>
#include <vector>

#include "documents/documents.h"
#include "solutions/solutions.h"

namespace kvgraft::knowledge {

enum class Match {
  None,
  Exact,        ///< The question is deposited; see `solutions::find`.
  SameWording,  ///< It is deposited with other numbers.
  Similar,      ///< A deposit shares most of its words.
  Passage,
};

struct Routed {
  Match match = Match::None;
  /// Best first. There is more than one only if several have the same wording.
  std::vector<Solution> solutions;
  std::vector<documents::Passage> passages;
  double coverage = 0;  ///< Of a Similar solution.
  Route route;
};

/// Exact lookup, then the same wording, then ranked retrieval, or abstention. Needs no model and
/// runs no code.
Routed route_to_solution(Library& library, std::string_view question);

/// The same over solutions and documents together, with up to `passages` of the latter.
Routed route(Library& library, std::string_view question, size_t passages);

}  // namespace kvgraft::knowledge
