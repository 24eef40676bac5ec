#pragma once

#include <optional>
#include <string>

#include "fit/candidate.h"

/// How far an answer can be believed.
namespace kvgraft::knowledge {

/// Why a deposit that fits may not answer at all.
struct Bar {
  std::string why;
  bool has_lapsed = false;  ///< Then the question is as if the deposit were not there.
};
std::optional<Bar> bar_to(Library& library, const Fit& fit);

/// The one place that decides an answer's `verified`, `checked_by` and `caution`. `fit` is the
/// deposit that it came from, if any, and `checks` are those that have just run on it.
void label(Library& library, const std::optional<Fit>& fit, Checks checks, Answer& answer);

}  // namespace kvgraft::knowledge
