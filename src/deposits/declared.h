#pragma once

#include "deposits/deposit.h"
#include "deposits/signature.h"

namespace kvgraft::knowledge {

/// The parameters of a declaration, with its question filled in. Throws InvalidInput.
Signature declared_signature(const Declaration& declared);

}  // namespace kvgraft::knowledge
