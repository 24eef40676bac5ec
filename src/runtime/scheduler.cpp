#include "runtime/scheduler.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/default_floats.h"
#include "engine/engine.h"

namespace kvgraft::runtime {
namespace {

// Where other requests may come, a step of a prompt takes about this long, so that they wait
// little.
constexpr double kPrefillStepMs = 100;
// But it has at least this many tokens, or half as many if others are waiting already. Smaller
// steps would waste time on reading the weights.
constexpr size_t kLeastPrefillStep = 128;
// After a step of a prompt, replies run for this share of the time that it took. They so keep a
// quarter of their speed, whatever that step costs, and the prompt three quarters of its own.
constexpr double kReplyShare = 1.0 / 3;

// Each further token costs about a quarter of a graph of its own, so wider gaps are not bridged.
constexpr size_t kWidestGap = 2;

bool can_run(Job& job) { return !job.has_ended() && !job.must_rest(); }

bool is_replying(Job* job) { return job != nullptr && job->prompt_left() == 0; }

/// Lets a failure end this job alone.
template <class Action>
void attempt(Job& job, const Action& action) {
  try {
    action();
  } catch (...) {
    job.end_with(std::current_exception());
  }
}

/// A token in a borrowed slot, which lets the slots on either side share a graph.
class Filler {
 public:
  Filler(engine::Context& context, Slots& slots, int slot)
      : context_(context),
        slots_(slots),
        slot_(slot),
        first_row_(context.cache().save_rows(slot, 1)) {
    context_.cache().truncate(slot_, 0);
  }
  Filler(const Filler&) = delete;
  Filler& operator=(const Filler&) = delete;
  ~Filler() {
    context_.cache().restore_rows(slot_, 1, first_row_);
    slots_.give_back(slot_);
  }

  engine::Part part() const { return {.slot = slot_, .tokens = kToken}; }

 private:
  static constexpr std::array<Token, 1> kToken = {0};

  engine::Context& context_;
  Slots& slots_;
  int slot_;
  std::vector<std::byte> first_row_;
};

}  // namespace

Scheduler::Scheduler(engine::Engine& engine, Slots& slots, size_t prefill_step)
    : context_(engine.context()),
      slots_(slots),
      prefill_step_(std::min(prefill_step, engine.shape().batch)),
      can_batch_(engine.shape().level == Exactness::Portable && engine.can_graft()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Scheduler::submit(std::shared_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  submitted_.push_back(std::move(job));
  woken_.notify_one();
}

void Scheduler::wake() {
  const std::scoped_lock lock(mutex_);
  woken_.notify_one();
}

void Scheduler::run(const std::stop_token& stop) {
  const DefaultFloats floats;
  double owed_to_replies_ms = 0;
  while (wait_for_work(stop)) {
    for (const auto& job : running_) {
      if (job->has_ended() || !job->is_cancelled()) continue;
      attempt(*job, [&] { job->end(Finish::Cancelled); });
    }
    const Stopwatch decoding;
    const bool decoded = decode();
    owed_to_replies_ms -= decoding.elapsed_ms();
    if (!decoded || owed_to_replies_ms <= 0) {
      const Stopwatch prefilling;
      prefill(decoded);
      owed_to_replies_ms = kReplyShare * prefilling.elapsed_ms();
    }
    running_.remove_if([this](const auto& job) {
      if (job->has_ended()) costs_ = job->costs();
      return job->has_ended();
    });
  }
}

bool Scheduler::wait_for_work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const bool has_work = woken_.wait(lock, stop, [&] {
    return !submitted_.empty() ||
           std::ranges::any_of(running_, [](const auto& job) { return can_run(*job); });
  });
  const std::vector<std::shared_ptr<Job>> arrivals = std::exchange(submitted_, {});
  lock.unlock();
  for (const auto& job : arrivals) attempt(*job, [&] { job->start(costs_); });
  running_.insert(running_.begin(), arrivals.begin(), arrivals.end());
  return has_work;
}

bool Scheduler::decode() {
  std::vector<Job*> by_slot(context_.shape().slots);
  for (const auto& job : running_) {
    if (can_run(*job)) by_slot[job->slot()] = job.get();
  }
  bool decoded = false;
  for (size_t slot = 0; slot < by_slot.size(); ++slot) {
    if (!is_replying(by_slot[slot])) continue;
    const std::vector<Job*> group = gather_group(by_slot, slot);
    // The parts of a graph are equally long, so only a job on its own can speculate.
    compute(group, static_cast<int>(slot), group.size() == 1 ? context_.shape().batch : 1);
    slot += group.size() - 1;
    decoded = true;
  }
  return decoded;
}

// llama.cpp puts only consecutive slots in one graph. A gap between two replying jobs is bridged
// by a token of a prompt that is being computed there, or by a filler in a borrowed slot (null).
std::vector<Job*> Scheduler::gather_group(std::span<Job* const> by_slot, size_t first) {
  size_t last = first;
  size_t next = first + 1;
  for (; can_batch_ && next < by_slot.size(); ++next) {
    if (is_replying(by_slot[next])) {
      last = next;
    } else if (next - last > kWidestGap ||
               (by_slot[next] == nullptr && !slots_.borrow(static_cast<int>(next)))) {
      break;
    }
  }
  for (size_t unused = last + 1; unused < next; ++unused) {
    if (by_slot[unused] == nullptr) slots_.give_back(static_cast<int>(unused));
  }
  const std::span group = by_slot.subspan(first, last + 1 - first);
  return {group.begin(), group.end()};
}

void Scheduler::prefill(bool others_wait) {
  const auto has_prompt = [](const auto& job) { return can_run(*job) && job->prompt_left() > 0; };
  const auto turn = std::ranges::find_if(running_, has_prompt);
  if (turn == running_.end()) return;
  others_wait = others_wait || std::ranges::count_if(running_, has_prompt) > 1;
  size_t most = prefill_step_;
  if (context_.shape().slots > 1) {
    const size_t least = others_wait ? kLeastPrefillStep / 2 : kLeastPrefillStep;
    const auto in_time = static_cast<size_t>((*turn)->prompt_tokens_per_ms() * kPrefillStepMs);
    most = std::min(most, std::max(least, in_time / least * least));
  }
  const std::array group = {turn->get()};
  compute(group, group[0]->slot(), most);
  running_.splice(running_.end(), running_, turn);
}

void Scheduler::compute(std::span<Job* const> group, int first_slot, size_t most) {
  double ms = 0;
  std::vector<engine::Part> parts;
  try {
    std::list<Filler> fillers;
    for (Job* job : group) {
      const int slot = first_slot + static_cast<int>(parts.size());
      parts.push_back(job != nullptr ? job->next_part(most)
                                     : fillers.emplace_back(context_, slots_, slot).part());
    }
    const Stopwatch stopwatch;
    context_.compute(parts);
    ms = stopwatch.elapsed_ms();
  } catch (...) {
    for (Job* job : group) {
      if (job != nullptr) job->end_with(std::current_exception());
    }
    return;
  }
  const size_t part_size = parts[0].tokens.size();
  for (size_t i = 0; i < group.size(); ++i) {
    if (group[i] != nullptr)
      attempt(*group[i], [&] { group[i]->absorb(i * part_size, ms, group.size() > 1); });
  }
}

}  // namespace kvgraft::runtime
