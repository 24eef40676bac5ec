#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <vector>

namespace kvgraft::knowledge {

/// The sandbox's two seccomp programs.
struct Filters {
  /// Allows what computing in one thread takes. Any other call fails with EPERM.
  std::vector<sock_filter> calls;
  /// Holds each call that looks up a path, until its listener has answered.
  std::vector<sock_filter> lookups;
  /// `execve` is allowed only with this random number as a fourth argument. The program that it
  /// starts cannot learn the number, and so starts no other.
  uint64_t exec_key = 0;
};

/// Made on first use. Throws Unavailable if this machine has no seccomp.
const Filters& filters();

/// Whether a call that `lookups` holds takes a folder's descriptor first, and its path second.
bool starts_at_descriptor(int call);

}  // namespace kvgraft::knowledge
