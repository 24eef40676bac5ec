#pragma once

#include <sched.h>

namespace kvgraft {

/// Moves this thread off `cpu`, if it is there and may run elsewhere; it may later come back.
/// Linux often starts or wakes a helper on the CPU of the thread that it is to help, and in a
/// virtual machine leaves both there for many milliseconds.
inline void leave_cpu(int cpu) {
  cpu_set_t allowed;
  if (cpu < 0 || sched_getcpu() != cpu || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace kvgraft
