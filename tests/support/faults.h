#pragma once

#include <cstddef>
#include <functional>

namespace kvgraft::test {

/// Whether KVGRAFT_TEST_LONG asks for the whole of what is otherwise sampled.
bool is_long_run();

enum class Fault {
  OneError,  ///< One call fails.
  DeadDisk,  ///< One call fails, and all after it.
  FullDisk,  ///< From one call on, all that need space fail.
  Kill,      ///< The process dies at one call. The work runs in a child, so no thread may be live.
};

/// Runs `work` with the fault armed. An Error may end it, but nothing else.
using Faulty = std::function<void(const std::function<void()>& work)>;

/// Repeats `trial`, with the fault at the first I/O call of its work, then at the second, and so on
/// until the work ends before the fault strikes. Unless it is a long run, only every `stride`-th
/// call is tried.
void at_each_io_call(Fault fault, size_t stride, const std::function<void(const Faulty&)>& trial);

}  // namespace kvgraft::test
