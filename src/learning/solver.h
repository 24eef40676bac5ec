#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "kvgraft/knowledge.h"
#include "library/dialogue.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// What a solver is asked to write.
struct Order {
  Dialogue dialogue;
  uint32_t seed = 0;  ///< 0 is greedy.
  size_t max_tokens = 0;
  Reasoning reasoning = Reasoning::Off;  ///< `Auto` leaves it to a server.
};

struct Draft {
  std::string reply;     ///< With the dialogue's opening, and without thoughts.
  std::string boxed;     ///< The answer that the reply boxes, or that its thoughts ended with.
  std::string failure;   ///< Why the reply is not whole, and so must not be used.
  bool ran_out = false;  ///< The limit on tokens ended the reply, or its thoughts.
  bool is_lost = false;  ///< A server failed to give it. It may not fail another time.
  Usage usage;
  std::string logits_sha256;
};

/// A model that writes drafts, here or behind a URL. It loads or connects on first use.
class Solver {
 public:
  Solver(Session& session, Watch watch) : session_(session), watch_(std::move(watch)) {}
  virtual ~Solver() = default;

  virtual std::string model() = 0;
  /// The model, and where it runs if that is not here.
  virtual std::string name() { return model(); }
  /// Whether it runs here. Then the same orders always get the same drafts, and several cost
  /// little more than one.
  virtual bool is_local() const = 0;
  virtual bool can_reason() = 0;

  /// Writes all drafts at once, and hands them to `take` in their order, on this thread. Once that
  /// returns false the rest are dropped. Returns the usage of all. Throws when cancelled.
  Usage write(std::span<const Order> orders, const std::function<bool(size_t, Draft)>& take);
  Draft write(const Order& order);

 protected:
  /// Comes first, on the caller's thread. Returns the usage of any work that the orders share.
  virtual Usage prepare(std::span<const Order* const> orders) = 0;
  /// For several threads at once. It adds to `decoded` as it goes.
  virtual Draft compose(const Order& order, const std::stop_token& cancel,
                        std::atomic<size_t>& decoded) = 0;

  Session& session() { return session_; }

 private:
  std::filesystem::path place_in_journal(const Order& order);

  Session& session_;
  Watch watch_;
};

/// How the `seed`th try is sampled.
Sampling sampling_for(uint32_t seed);

}  // namespace kvgraft::knowledge
