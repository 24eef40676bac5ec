#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/process.h"

namespace kvgraft::knowledge {

struct Limits {
  /// CPU time for one job. It may also sleep this long. Waiting for a busy CPU counts as neither,
  /// so a slow host changes no verdict.
  double seconds = 10;
  std::stop_token cancel;
  /// The one file that a program may read. It finds it by name, in its working folder.
  std::filesystem::path file;
};

/// One Python process running driver.py under bubblewrap and seccomp. It has no network, no
/// environment, none of the user's files but `Limits::file`, nowhere to write, 1 GiB of memory, and
/// no way to start a process or thread. Whatever it sends is untrusted.
class Sandbox {
 public:
  /// Throws Unavailable, naming the cause, if this machine cannot isolate a process.
  explicit Sandbox(const Limits& limits);

  /// Grants the time for a new job.
  void start_job(Limits limits);

  /// Whether it is alive, and far from the cap on its lifetime's CPU time.
  bool is_fresh() const;

  /// Sends a line and returns the line that answers it. Nothing if the process died, ran out of
  /// time or sent too much; it is of no use after that. Throws Io when cancelled.
  std::optional<std::string> exchange(std::string_view line);

  bool timed_out() const { return timed_out_; }

 private:
  void await_greeting();
  bool has_time_left();

  Limits limits_;
  std::unique_ptr<Process> process_;
  pid_t python_ = 0;
  double cpu_at_start_ = 0;
  double asleep_ = 0;
  bool timed_out_ = false;
};

}  // namespace kvgraft::knowledge
