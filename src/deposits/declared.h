#pragma once

#include "deposits/deposit.h"
#include "deposits/signature.h"

namespace kvgraft::knowledge {

/// The parameters of a declaration, with its question filled in. Throws InvalidInput.
Signature declared_signature(const Declaration& declared);

/// A text, a number or a list of them, as a `Mention::value`.
std::string argument_text(const Json& value);

}  // namespace kvgraft::knowledge
