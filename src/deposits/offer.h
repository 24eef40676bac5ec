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

/// Whether it is a deposit's own question, or a wording that a person confirmed for it as it is.
bool holds(Library& library, const Example& example);
/// The examples of other deposits that hold, and answer this one's question otherwise.
std::vector<Example> opponents_of(Library& library, const Example& example);
/// What it is told, if that is known without a run.
std::optional<std::string> told_to(const Example& example);
/// Withdraws a deposit's own question with the deposit, or rejects a wording.
void give_way(Library& library, const Example& example, const Act& act);

/// The entries that would still recall or hold a deposit's answer after its removal: twins that
/// agree with it, and those that it has put out of use.
std::vector<StoredEntry> remnants_of(Library& library, const StoredEntry& entry);

}  // namespace kvgraft::knowledge::deposits
