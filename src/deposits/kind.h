#pragma once

#include "library/kind.h"

namespace kvgraft::knowledge::deposits {

/// What the library needs to know of deposits.
Kind kind();

}  // namespace kvgraft::knowledge::deposits
