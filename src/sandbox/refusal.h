#pragma once

#include <string_view>

#include "base/error.h"

namespace kvgraft::knowledge {

[[noreturn]] inline void refuse_to_run(std::string_view cause) {
  fail(ErrorKind::Unavailable, "no sandbox, so no program is run: {}", cause);
}

}  // namespace kvgraft::knowledge
