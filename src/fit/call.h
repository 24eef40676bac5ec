#pragma once

#include <optional>

#include "fit/grounding.h"
#include "fit/judge.h"

namespace kvgraft::knowledge {

/// Settles which value of the question goes to which parameter. Where the grounding leaves a
/// choice, and for free text, `reader` writes the argument behind the deposit's state. Nothing if
/// that is needed and there is no reader.
std::optional<Reading> call_on(const Candidate& candidate, Grounding& grounding,
                               const Question& question, Reader* reader);

/// The question and the candidate's wording as the judge sees them: with the same values, in the
/// question's own units. Where an argument is lacking, both get the example's.
std::pair<std::string, std::string> texts_to_judge(const Candidate& candidate,
                                                   const Reading& reading,
                                                   const Question& question);

}  // namespace kvgraft::knowledge
