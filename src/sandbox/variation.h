#pragma once

#include <string_view>

namespace kvgraft::knowledge {

/// Whether a Python program may print something else on another run, as one does that reads the
/// clock or draws random numbers. It may unless all that it imports is known only to compute.
/// This reads the text and starts no process, so it also serves where no program may run.
bool may_vary(std::string_view program);

}  // namespace kvgraft::knowledge
