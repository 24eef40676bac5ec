#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deposits/storage.h"

/// Whose answer to a question holds.
namespace kvgraft::knowledge::deposits {

struct Offered {
  /// The deposit that answers the question on a better word, and stays. Nothing was stored.
  std::optional<Deposit> outranked_by;
  std::optional<Deposit> replaced;  ///< One whose answer differed, under any spelling.
  std::string event;                ///< Empty if nothing was stored.
};

/// Stores the deposit, unless its question has an answer of higher rank; an import replaces none.
/// Deposits and wordings for the question in other spellings give way to it. It needs a transaction
/// of the caller's.
Offered offer(Library& library, Deposit& deposit, const Act& act);

/// The other deposits whose question differs from this one's in style alone.
std::vector<Deposit> twins_of(Library& library, const Deposit& deposit);

/// The entries that would still recall or hold a deposit's answer after its removal: twins that
/// agree with it, and those that it has put out of use.
std::vector<StoredEntry> remnants_of(Library& library, const StoredEntry& entry);

}  // namespace kvgraft::knowledge::deposits
