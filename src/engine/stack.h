#pragma once

#include <cstddef>
#include <functional>

namespace kvgraft::engine {

/// Runs `work` with at least `bytes` of free stack: on this thread if it has them, and otherwise on
/// a new one. Throws what `work` throws, or Unavailable if no such thread can start.
void run_with_stack(size_t bytes, const std::function<void()>& work);

}  // namespace kvgraft::engine
