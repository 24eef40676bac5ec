#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fit/candidate.h"
#include "fit/judge.h"
#include "library/session.h"

/// From a question to a deposit and its arguments, or to the reason why there is none.
namespace kvgraft::knowledge {

struct FitOptions {
  Day today;
  /// Whether a deposit's program may be run, to infer its parameters on first use.
  bool may_run = true;
  /// Called only when other words have to be read. Null if there is no judge.
  std::function<const Judge*()> judge = [] { return nullptr; };
  std::span<const Message> history;  ///< A short question may follow on from these turns.
};

struct Fitting {
  /// Best first. If the first lacks an argument, it is the only one.
  std::vector<Fit> fits;
  std::vector<Deposit> near;  ///< If none fits, those that are near, nearest first.
  std::vector<std::string> explanation;
};

/// Takes the first step that applies: recall, the same wording, a follow-up, other words.
Fitting fit_question(Session& session, std::string_view question, const FitOptions& options);

/// Reads a question that a person says is another wording of `deposit`, so no verdict is needed.
/// Throws InvalidInput if its values cannot be bound.
Fit fit_on_a_persons_word(Session& session, const Deposit& deposit, std::string_view question,
                          const FitOptions& options);

}  // namespace kvgraft::knowledge
