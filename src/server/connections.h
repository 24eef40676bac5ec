#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <vector>

namespace kvgraft::server {

/// The open connections, and since when each has kept the server waiting for its client to send or
/// to read. Slow clients can so be dropped before they use up the threads. Thread-safe.
class Connections {
  using Clock = std::chrono::steady_clock;

 public:
  /// One connection, whose socket it closes. If it is one too many, the slowest client is dropped.
  struct Entry {
    Entry(Connections& connections, int socket);
    ~Entry();

    Connections& connections;
    const int socket;
    std::atomic<Clock::time_point> waiting_since = Clock::now();
  };

  /// While this lives, it is the client that waits, and it is not dropped.
  class Serving {
   public:
    explicit Serving(Entry& entry) : entry_(entry) {
      entry_.waiting_since = Clock::time_point::max();
    }
    ~Serving() { entry_.waiting_since = Clock::now(); }

   private:
    Entry& entry_;
  };

  explicit Connections(size_t most) : most_(most) {}

  /// Drops each client that has kept the server waiting for longer than `patience`.
  void drop_slow(std::chrono::seconds patience);

 private:
  const size_t most_;
  std::mutex mutex_;
  std::vector<Entry*> entries_;
};

}  // namespace kvgraft::server
