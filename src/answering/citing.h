#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "documents/route.h"
#include "fit/judge.h"

namespace kvgraft::knowledge {

/// The passages that a model is shown for a question, best first. Each source has its quote.
struct Citation {
  std::vector<documents::Passage> passages;
  std::string reminder;  ///< The first one's quote, as the model is shown it once more.
  bool is_judged = false;
};

/// Finds a quote in each passage. The `judge`, if there is one, first says what the
/// answer is, so that the quote holds it, and then drops each passage that does not answer.
Citation cite(const documents::Routed& found, const Judge* judge, std::span<const Message> history,
              std::string_view question, std::vector<std::string>& explanation);

/// What a `reply` is cited to: all that the judge let pass, or else the passage that it is nearest
/// to.
std::vector<documents::Passage> cited_by(Citation citation, std::string_view question,
                                         std::string_view reply);

}  // namespace kvgraft::knowledge
