#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deposits/signature.h"
#include "deposits/storage.h"
#include "fit/question.h"

namespace kvgraft::knowledge {

/// One wording of a deposit, as a function that a question might call.
struct Candidate {
  Deposit deposit;
  Signature signature;
  Template wording;
};

/// A deposit that asks what a question asks, and the arguments that the question gives it.
struct Fit {
  Deposit deposit;
  Signature signature;
  Arguments arguments;  ///< Those that are lacking or ambiguous are empty.
  Basis basis = Basis::Adapted;

  std::string restated;  ///< The question that the deposit will answer.
  /// The asked question with the deposit's values, for `confirm`. Empty if it does not stand alone.
  std::string pattern;
  bool depends_on_today = false;
  std::optional<Ruling> confirmed;     ///< If a person confirmed this very question for it.
  std::vector<std::string> notes;      ///< On values that were converted or reckoned.
  std::vector<std::string> ambiguous;  ///< A question to the user for each such value.

  std::vector<std::string> missing() const;
};

/// Gives a parameter what `question` has for it, and notes how that was read.
void take_argument(Fit& fit, size_t parameter, const Option& option, std::string_view question);

/// Parameters with no hole, and all that `reading` lacks if there are `defaults`, keep those.
Fit fit_of(const Candidate& candidate, const Reading& reading, const Question& question,
           Basis basis, const Arguments& defaults = {});

}  // namespace kvgraft::knowledge
