#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"

namespace kvgraft {

struct Pipe {
  Pipe();

  Descriptor reader;
  Descriptor writer;
};

/// `strings` as `execve` takes them. They must outlive the result.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

/// The CPU time that the calling thread has used.
double thread_cpu_seconds();

/// A child process that we talk to in lines. It has a process group of its own, so that Ctrl-C
/// reaches us alone, and the whole group is killed with this object.
class Process {
 public:
  /// How often `read_line` asks whether to go on waiting.
  static constexpr std::chrono::milliseconds kTick{50};
  static constexpr size_t kMaxLine = size_t{16} << 20;

  /// Starts `arguments[0]`, a path. Its output and its errors both lead to `read_line`.
  Process(const std::vector<std::string>& arguments, const std::vector<std::string>& environment);
  /// Has `start` make the child, as the leader of a new group. Both descriptors lie above 2.
  explicit Process(const std::function<pid_t(int input, int output)>& start);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }

  /// While `read_line` waits, it calls `serve` whenever `descriptor` has something to read.
  void watch(int descriptor, std::function<void()> serve);

  /// Queues input, which `read_line` delivers. With `last`, the input then ends.
  void send(std::string_view text, bool last = false);

  /// The next line of output. Nothing if the output has ended, if the line is longer than
  /// kMaxLine, or once `keep_waiting` says no.
  std::optional<std::string> read_line(const std::function<bool()>& keep_waiting);

  /// The exit code, or 128 plus the signal. Nothing once `keep_waiting` says no.
  std::optional<int> wait(const std::function<bool()>& keep_waiting);

 private:
  std::optional<int> exit_code() const;
  /// Moves bytes both ways, waiting one tick at most.
  void pump();

  pid_t pid_ = -1;
  Pipe input_;  // We keep its reading end too, so that a dead child never costs us a SIGPIPE.
  Descriptor output_;
  int watched_ = -1;
  std::function<void()> serve_;
  std::string unsent_;
  bool last_input_ = false;
  std::string received_;
  bool ended_ = false;
  std::chrono::steady_clock::time_point next_tick_ = std::chrono::steady_clock::now() + kTick;
};

}  // namespace kvgraft
