#pragma once

#include <string_view>
#include <vector>

#include "library/session.h"

#include "solutions/meanings.h"
#include "solutions/solution.h"

/// Finding the deposits that are near a question. Whether one fits it is for the Judge to say.
namespace kvgraft::knowledge::solutions {

/// Best first: by meaning, and by words where there is no embedder or vectors are missing.
std::vector<Candidate> nearest(Session& session, Meanings& meanings, std::string_view question,
                               size_t limit);

/// The nearest deposits, each once.
std::vector<Source> search(Session& session, std::string_view query, size_t limit);

/// Computes the vectors that wordings lack.
void embed(Session& session);

}  // namespace kvgraft::knowledge::solutions
