#pragma once

#include <stop_token>

#include "base/error.h"

namespace kvgraft {

/// Ends a long job between two of its steps.
inline void throw_if_cancelled(const std::stop_token& cancel) {
  if (cancel.stop_requested()) fail(ErrorKind::Cancelled, "interrupted");
}

}  // namespace kvgraft
