#pragma once

#include "base/hash.h"
#include "base/phrases.h"

namespace kvgraft::store {

class Catalog;

/// An entry's words can come back in any prompt: as an earlier turn, a tool's result, or pasted.
/// Nothing marks such a prompt, so it is found by the text that the catalog keeps of each block.
struct Quotes {
  Phrases phrases;
  /// Whether the entry is known to have answered. A block that came with no text, from a bundle, a
  /// bucket or an earlier release, is then taken to quote it.
  bool has_answered = false;
};

/// Erases the tenant's blocks of prompts in which a quote starts, and all that descend from them.
/// Returns whether the catalog had the text of any.
bool erase_quotes(Catalog& catalog, const Digest& tenant, const Quotes& quotes);

}  // namespace kvgraft::store
