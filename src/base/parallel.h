#pragma once

#include <cstddef>
#include <functional>

namespace kvgraft {

/// The number of cores that this process may run on.
int available_cores();

/// Calls `job` with 0 to `count` - 1 on up to `threads` threads, the caller's among them. After a
/// job throws no more are started, and the exception is rethrown.
void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& job);

}  // namespace kvgraft
