#pragma once

#include <span>

#include "solutions/pairing.h"
#include "solutions/rebind.h"
#include "solutions/solution.h"

namespace kvgraft::knowledge {

/// Says that the deposit cannot read its file, and how to mend that. Nothing if it can, or has
/// none.
std::optional<std::string> lack_of_file(const Solution& solution);

/// Whether the deposit's answer can change though its question does not: it comes from a file, or
/// from a program that `may_vary`.
bool runs_afresh(const Solution& solution);

/// Answers from a deposit with the values of another question, and without a model. There is an
/// answer only if all `pairings` give the same. Code runs if a value has changed or the deposit
/// `runs_afresh`; a program does so only if `may_run_programs`.
Applied apply(const Solution& solution, std::span<const Pairing> pairings, Limits limits,
              bool may_run_programs);

}  // namespace kvgraft::knowledge
