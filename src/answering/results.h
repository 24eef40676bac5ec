#pragma once

#include <optional>

#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// Sets `attested_by` and `by`, to null where they are not known.
void add_attestation(Json& json, const std::optional<Attestation>& attestation);

}  // namespace kvgraft::knowledge
