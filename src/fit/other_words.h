#pragma once

#include "fit/fitting.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// The example with its parameters. Nothing if its holes cannot be found.
std::optional<Candidate> candidate_of(Session& session, const deposits::Example& example,
                                      const FitOptions& options);

/// Looks among the nearest deposits for those that ask the same in other words. For each, the
/// arguments are grounded in the question and called, and its restated question is judged.
Fitting fit_other_words(Session& session, Question& question, const FitOptions& options);

}  // namespace kvgraft::knowledge
