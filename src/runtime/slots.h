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
};

/// How many leading rows the two have in common.
size_t shared_rows(const Holding& a, const Holding& b);

/// Hands out the slots of a context, first come, first served. Thread-safe.
class Slots {
 public:
  /// The sole use of one slot, until this is destroyed.
  class Lease {
   public:
    Lease(Slots& slots, int slot, size_t reusable)
        : slots_(slots), slot_(slot), reusable_(reusable) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { slots_.release(slot_, std::move(left_)); }

    int slot() const { return slot_; }
    /// How many of the wanted rows lie there already.
    size_t reusable() const { return reusable_; }
    /// Says what the slot will hold afterwards; without this, nothing.
    void leave(Holding holding) { left_ = std::move(holding); }

   private:
    Slots& slots_;
    int slot_;
    size_t reusable_;
    Holding left_;
  };

  explicit Slots(int count) : slots_(count) {}

  /// Waits for a slot, calling `on_wait` about once a second. Returns nothing if cancelled first.
  std::optional<Lease> acquire(const Holding& wanted, const std::stop_token& cancel,
                               const std::function<void()>& on_wait);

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
