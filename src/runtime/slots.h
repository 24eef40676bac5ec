#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "store/block.h"

namespace kvgraft::runtime {

/// The tokens whose rows lie in a slot, or that a request would like to find there.
struct Holding {
  store::Scope scope;
  std::vector<Token> tokens;
  /// At the pinned level, the ends of the chunks that make the rows.
  std::optional<std::vector<size_t>> cuts;

  size_t window = 0;                ///< Of the sliding layers, if any.
  size_t oldest_sliding = 0;        ///< Their rows before this token are no longer there.
  std::vector<std::byte> snapshot;  ///< Recurrent state, after `snapshot_end` tokens.
  size_t snapshot_end = 0;
};

/// How many leading rows the two have in common; none if the window behind them is gone.
size_t shared_rows(const Holding& held, const Holding& wanted);

/// Hands out the slots of a context, first come, first served. Thread-safe.
class Slots {
 public:
  /// The sole use of one slot, until this is destroyed.
  class Lease {
   public:
    Lease(Slots& slots, int slot, Holding held)
        : slots_(slots), slot_(slot), held_(std::move(held)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { slots_.release(slot_, std::move(held_)); }

    int slot() const { return slot_; }
    /// What the slot holds, and will be known to hold after the lease. Whoever overwrites the slot
    /// must clear this first.
    Holding& held() { return held_; }

   private:
    Slots& slots_;
    int slot_;
    Holding held_;
  };

  explicit Slots(int count) : slots_(count) {}

  /// Waits for a slot, calling `on_wait` about once a second. Returns nothing if cancelled first.
  std::optional<Lease> acquire(const Holding& wanted, const std::stop_token& cancel,
                               const std::function<void()>& on_wait);

  /// Up to `count` slots that nobody has or waits for. The first has the most of `wanted`.
  std::list<Lease> acquire_idle(const Holding& wanted, size_t count);

  /// Takes an idle slot for one step, which must leave its rows as they were.
  bool borrow(int slot);
  void give_back(int slot);

 private:
  struct Slot {
    Holding holding;
    bool leased = false;
    bool borrowed = false;
    uint64_t last_use = 0;
  };
  class Ticket;

  /// Marks a slot as leased, waits until no step borrows it, and takes what it holds.
  Holding claim(int chosen, std::unique_lock<std::mutex>& lock);
  int choose(const Holding& wanted) const;
  int distance_to_leased(int slot) const;
  void release(int slot, Holding holding);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Slot> slots_;
  std::list<const Ticket*> queue_;
  uint64_t uses_ = 0;
};

}  // namespace kvgraft::runtime
