#pragma once

#include "deposits/deposit.h"
#include "deposits/signature.h"
#include "library/library.h"
#include "sandbox/sandbox.h"

namespace kvgraft::knowledge {

/// The deposit's parameters: those that it declares, or else the values of its question that its
/// code takes. This runs its program on changed values, and reads its file.
Signature infer_signature(const Deposit& deposit, Limits limits);

/// The stored signature, which is inferred and kept on first use. A deposit that cannot be tried
/// now, for lack of its file or since no program `may_run`, has no parameters.
Signature signature_of(Library& library, const Deposit& deposit, const Limits& limits,
                       bool may_run);

/// How a program comes by its answer.
enum class Working {
  Method,       ///< It computes it from values of the question that it names.
  Search,       ///< It computes it, but names no value that could be changed.
  WrittenDown,  ///< The answer stands in its code.
};
Working working_of(const Deposit& deposit, const Limits& limits);

}  // namespace kvgraft::knowledge
