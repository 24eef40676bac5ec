#pragma once

#include <optional>

#include "fit/candidate.h"

namespace kvgraft::knowledge {

/// The arguments, if the question is the candidate's wording with other values, but for its style.
/// Free text could swallow any meaning, so unless it `trusts_text`, such a hole takes only one word
/// for one, or the rest of the question after a colon or a question mark.
std::optional<Reading> read_same_wording(const Candidate& candidate, Question& question,
                                         bool trusts_text = false);

}  // namespace kvgraft::knowledge
