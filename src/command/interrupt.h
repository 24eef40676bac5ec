#pragma once

#include <stop_token>

namespace kvgraft::cli {

/// Turns SIGINT and SIGTERM into a stop request, so that a command can keep its finished work.
/// The process exits with 1 at a second signal, or if the command takes too long to stop.
/// Call this before any other thread starts.
std::stop_token watch_for_interrupt();

/// While one lives, the next SIGINT stops only its token, and the command goes on. One at a time.
class Interruptible {
 public:
  Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// SIGTERM stops it too.
  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
};

}  // namespace kvgraft::cli
