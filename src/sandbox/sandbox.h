#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>

#include "base/process.h"

namespace kvgraft::knowledge {

class Veil;

struct Limits {
  /// CPU time for one job. It may also sleep this long. Waiting for a busy CPU counts as neither,
  /// so a slow host changes no verdict.
  double seconds = 10;
  std::stop_token cancel;
  /// The one file that a program may read. It finds it by name, in its working folder.
  std::filesystem::path file;
  /// Names one program, whatever its arguments. Its runs may follow one another in one sandbox.
  std::string family;
  /// The folder for typed copies of the files that queries read. Without one, each is read anew.
  std::filesystem::path copies;
};

/// One Python process running guest/driver.py under Landlock and seccomp. It has no network, no
/// environment, none of the user's files but `Limits::file`, nowhere to write, 1 GiB of memory, and
/// no way to start or reach a process or thread. Whatever it sends is untrusted. For one thread at
/// a time.
class Sandbox {
 public:
  /// Throws Unavailable, naming the cause, if this machine cannot isolate a process.
  explicit Sandbox(const Limits& limits);
  ~Sandbox();

  /// Grants the time for a new job.
  void start_job(Limits limits);

  /// Whether it is alive, and far from the cap on its lifetime's CPU time.
  bool is_fresh() const;

  /// Sends a line and returns the line that answers it. Nothing if the process died, ran out of
  /// time or sent too much; it is of no use after that. Throws Io when cancelled.
  std::optional<std::string> exchange(std::string_view line);

  bool timed_out() const { return timed_out_; }

  /// Whether the file is a database that is read without locks, and has since been written to.
  bool is_outdated() const;

 private:
  void await_greeting();
  bool has_time_left();

  Limits limits_;
  std::optional<std::filesystem::file_time_type> closed_since_;  // See `sqlite::closed_since`.
  std::jthread parent_;  // The process dies with the thread that started it.
  std::unique_ptr<Veil> veil_;
  std::unique_ptr<Process> process_;
  double cpu_at_start_ = 0;
  double asleep_ = 0;
  bool timed_out_ = false;
};

}  // namespace kvgraft::knowledge
