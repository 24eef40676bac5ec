#pragma once

#include <optional>
#include <string>

#include "kvgraft/knowledge.h"

namespace kvgraft::cli {

/// Prints notes on how a table was read, on standard error.
void print_notes(const std::vector<std::string>& notes);

/// A source's name and location, or "-" for none.
std::string citation(const std::optional<Source>& source);

/// Says on standard error which question was answered, from where, and at what cost.
void print_provenance(const Answer& answer, Via via);

/// Such as "person alice".
std::string attribution(const Attestation& attestation);

}  // namespace kvgraft::cli
