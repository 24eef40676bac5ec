#pragma once

#include <sys/types.h>

#include "base/process.h"
#include "sandbox/view.h"

struct seccomp_data;

namespace kvgraft::knowledge {

/// Makes all that lies outside a view look missing to a sandboxed process. Landlock keeps a file's
/// contents from it, but would still tell it that the file exists, and its size and times.
///
/// The process has one thread, which waits while we judge its path, so the path cannot change.
class Veil {
 public:
  /// `listener` is that of `launch`. Every lookup is allowed until `draw`.
  Veil(View view, Descriptor listener);

  /// Starts to hide. Throws if the system does not let us see the paths, unless that is waived.
  void draw(pid_t pid);

  int listener() const { return listener_.get(); }
  bool has_waiting_lookup() const;
  /// Answers the lookup that is waiting.
  void answer();

  /// The CPU time that the answers have cost us.
  double seconds() const { return seconds_; }

 private:
  bool allows(const seccomp_data& call) const;

  View view_;
  Descriptor listener_;
  Descriptor memory_;  // Of the process, once the veil is drawn.
  double seconds_ = 0;
};

}  // namespace kvgraft::knowledge
