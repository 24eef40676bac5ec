#pragma once

#include <string>

#include "library/records.h"

namespace kvgraft::knowledge {

/// Takes a record's content as a change that `by` makes now, and leaves its history behind. It
/// replaces nothing, and another answer than ours waits in review. Unless it is `trusted`, it loses
/// its labels. It needs a transaction of the caller's. Throws Corrupt if the record is malformed.
void adopt(Library& library, const Incoming& record, const std::string& by, bool trusted,
           Merged& merged);

}  // namespace kvgraft::knowledge
