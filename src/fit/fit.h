#pragma once

#include <string_view>

#include "fit/fitting.h"
#include "library/session.h"

/// From a question to a deposit and its arguments, or to the reason why there is none.
namespace kvgraft::knowledge {

/// Takes the first step that applies: recall, the same wording, a follow-up, other words.
Fitting fit_question(Session& session, std::string_view question, const FitOptions& options);

/// Reads a question that a person says is another wording of `deposit`, so no verdict is needed.
/// Throws InvalidInput if its values cannot be bound.
Fit fit_on_a_persons_word(Session& session, const Deposit& deposit, std::string_view question,
                          const FitOptions& options);

}  // namespace kvgraft::knowledge
