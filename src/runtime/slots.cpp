#include "runtime/slots.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/mailbox.h"

namespace kvgraft::runtime {

size_t shared_rows(const Holding& held, const Holding& wanted) {
  if (held.scope != wanted.scope) return 0;
  size_t rows = std::ranges::mismatch(held.tokens, wanted.tokens).in1 - held.tokens.begin();
  if (held.cuts && wanted.cuts) {
    const auto alike_end = std::ranges::mismatch(*held.cuts, *wanted.cuts).in1;
    const auto past = std::upper_bound(held.cuts->begin(), alike_end, rows);
    rows = past == held.cuts->begin() ? 0 : *std::prev(past);
  }
  return held.oldest_sliding == 0 || rows >= held.oldest_sliding + held.window ? rows : 0;
}

/// A place in the queue, given up on every way out.
class Slots::Ticket {
 public:
  explicit Ticket(Slots& slots) : slots_(slots) {
    const std::scoped_lock lock(slots_.mutex_);
    slots_.queue_.push_back(this);
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() {
    const std::scoped_lock lock(slots_.mutex_);
    slots_.queue_.remove(this);
    slots_.changed_.notify_all();
  }

 private:
  Slots& slots_;
};

std::optional<Slots::Lease> Slots::acquire(const Holding& wanted, const std::stop_token& cancel,
                                           const std::function<void()>& on_wait) {
  const Ticket ticket(*this);
  const auto is_our_turn = [&] {
    return queue_.front() == &ticket && !std::ranges::all_of(slots_, &Slot::leased);
  };
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, cancel, kWaitInterval, is_our_turn)) {
    if (cancel.stop_requested()) return std::nullopt;
    lock.unlock();
    on_wait();
    lock.lock();
  }
  const int chosen = choose(wanted);
  return std::optional<Lease>(std::in_place, *this, chosen, claim(chosen, lock));
}

std::list<Slots::Lease> Slots::acquire_idle(const Holding& wanted, size_t count) {
  std::list<Lease> leases;
  std::unique_lock lock(mutex_);
  while (leases.size() < count && queue_.empty() && !std::ranges::all_of(slots_, &Slot::leased)) {
    const auto fullest = std::ranges::max_element(slots_, {}, [&](const Slot& one) {
      return std::pair(!one.leased, shared_rows(one.holding, wanted));
    });
    const int chosen = leases.empty() ? static_cast<int>(fullest - slots_.begin()) : choose({});
    leases.emplace_back(*this, chosen, claim(chosen, lock));
  }
  return leases;
}

Holding Slots::claim(int chosen, std::unique_lock<std::mutex>& lock) {
  Slot& slot = slots_[chosen];
  slot.leased = true;
  changed_.wait(lock, [&] { return !slot.borrowed; });
  return std::exchange(slot.holding, {});
}

// A slot is worth the rows that it spares reading, less those of another conversation that would be
// lost. Short of a block of that, a neighbour of a running request is better, because only
// consecutive slots share a graph. Last comes the slot that has been idle the longest.
int Slots::choose(const Holding& wanted) const {
  std::optional<std::tuple<ptrdiff_t, int, ptrdiff_t, uint64_t, int>> best;
  for (int i = 0; std::cmp_less(i, slots_.size()); ++i) {
    if (slots_[i].leased) continue;
    const auto shared = static_cast<ptrdiff_t>(shared_rows(slots_[i].holding, wanted));
    const ptrdiff_t worth =
        std::max<ptrdiff_t>(0, 2 * shared - std::ssize(slots_[i].holding.tokens));
    const std::tuple rank(-worth / static_cast<ptrdiff_t>(store::kBlockTokens),
                          distance_to_leased(i), -worth, slots_[i].last_use, i);
    if (!best || rank < *best) best = rank;
  }
  return std::get<4>(*best);
}

int Slots::distance_to_leased(int slot) const {
  int distance = static_cast<int>(slots_.size());
  for (int i = 0; std::cmp_less(i, slots_.size()); ++i) {
    if (slots_[i].leased) distance = std::min(distance, std::abs(i - slot));
  }
  return distance;
}

void Slots::release(int slot, Holding holding) {
  const std::scoped_lock lock(mutex_);
  slots_[slot] = {.holding = std::move(holding), .last_use = ++uses_};
  changed_.notify_all();
}

bool Slots::borrow(int slot) {
  const std::scoped_lock lock(mutex_);
  if (slots_[slot].leased) return false;
  slots_[slot].borrowed = true;
  return true;
}

void Slots::give_back(int slot) {
  const std::scoped_lock lock(mutex_);
  slots_[slot].borrowed = false;
  changed_.notify_all();
}

}  // namespace kvgraft::runtime
