#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kvgraft/completion.h"

namespace kvgraft::runtime {

/// How long a caller waits for news before `Request::on_wait` fires.
inline constexpr std::chrono::seconds kWaitInterval{1};

struct Generated {
  Token token = 0;
  std::string text;
  std::vector<float> logits;
};

/// The rows up to `end` are final, and make a block with those since the last one.
struct BlockReady {
  size_t end = 0;
  std::vector<std::byte> snapshot;
};

/// The scheduler has let go of the job and of its slot.
struct Ended {
  Finish finish = Finish::Cancelled;
  std::exception_ptr error;
};

using Event = std::variant<Generated, BlockReady, Ended>;

/// Carries a job's events from the scheduler's thread to its caller's.
class Mailbox {
 public:
  void post(Event event) {
    {
      const std::scoped_lock lock(mutex_);
      events_.push_back(std::move(event));
    }
    posted_.notify_one();
  }

  /// The oldest event, or nothing after `kWaitInterval`.
  std::optional<Event> take() {
    std::unique_lock lock(mutex_);
    if (!posted_.wait_for(lock, kWaitInterval, [&] { return !events_.empty(); })) return {};
    std::optional<Event> event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

  /// Whether the caller has fallen so far behind that its job should rest. Posting never waits.
  bool is_full() const {
    const std::scoped_lock lock(mutex_);
    return events_.size() >= kCapacity;
  }

 private:
  static constexpr size_t kCapacity = 32;

  mutable std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Event> events_;
};

}  // namespace kvgraft::runtime
