#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/process.h"
#include "sandbox/view.h"

namespace kvgraft::knowledge {

struct Launched {
  pid_t pid = -1;
  /// Reports the process's lookups of paths, each of which waits for an answer. It is -1 if we run
  /// under another listener ourselves, since Linux allows a process only one.
  Descriptor listener;
};

/// Starts `arguments[0]` under Landlock and seccomp, in a session of its own. It has no capability,
/// no descriptor but `input` as 0 and `output` as 1 and 2, and all signals blocked. It is killed
/// when the calling thread ends. Throws Unavailable, naming the cause.
Launched launch(const std::vector<std::string>& arguments,
                const std::vector<std::string>& environment, const View& view, int input,
                int output);

}  // namespace kvgraft::knowledge
