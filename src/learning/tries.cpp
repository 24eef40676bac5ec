#include "learning/tries.h"

#include <algorithm>
#include <map>

#include "learning/prompts.h"

namespace kvgraft::knowledge {
namespace {

/// Unless asked to, a model does not think with less, as it would not get anywhere.
constexpr size_t kTokensToThink = 512;
/// The budget is not split into smaller shares than these.
constexpr size_t kShareToThink = 2048;
constexpr size_t kShareToWrite = 256;
/// It does not depend on the slots that there are, since the shares shape the drafts.
constexpr size_t kWidestBatch = 8;

}  // namespace

Reasoning reasoning_for(Solver& solver, Reasoning wish, uint32_t seed, size_t tokens) {
  if (!solver.is_local()) return wish;
  const bool is_due = wish == Reasoning::On
                          ? seed == 0 || tokens >= kTokensToThink
                          : wish == Reasoning::Auto && seed > 0 && tokens >= kTokensToThink;
  return is_due && solver.can_reason() ? Reasoning::On : Reasoning::Off;
}

void keep_trying(Solver& solver, const Effort& effort, const std::function<Dialogue(bool)>& pose,
                 const std::function<Reaction(uint32_t, const Draft&)>& react,
                 const std::function<void(const Usage&)>& spend) {
  std::map<uint32_t, Reaction> tried;
  size_t left = effort.tokens;
  for (bool is_over = false; !is_over && left >= (tried.empty() ? 1 : kUsefulTokens);) {
    const uint32_t last = tried.empty() ? 0 : effort.samples;
    const Reasoning reasoning =
        reasoning_for(solver, effort.reasoning, last, std::min(left, effort.tokens_a_try));
    const size_t least = reasoning == Reasoning::On ? kShareToThink : kShareToWrite;
    const size_t full = effort.tokens_a_try == SIZE_MAX ? least : effort.tokens_a_try;
    // A server is paid by the token, so it gets one order at a time.
    const size_t width = solver.is_local() ? std::clamp<size_t>(left / full, 1, kWidestBatch) : 1;

    std::vector<Order> orders;
    for (uint32_t seed = 0; seed <= last && orders.size() < width; ++seed) {
      const auto before = seed % 2 == 1 ? tried.find(seed - 1) : tried.end();
      if (tried.contains(seed) || (seed % 2 == 1 && before == tried.end())) continue;
      Dialogue dialogue = pose(reasoning == Reasoning::On);
      if (before != tried.end() && !before->second.feedback.empty())
        dialogue =
            retry_dialogue(std::move(dialogue), before->second.mistake, before->second.feedback);
      orders.push_back({std::move(dialogue), seed, 0, reasoning});
    }
    if (orders.empty()) return;
    // A small model that has not finished by half the budget is repeating itself.
    const bool holds_back = tried.empty() && effort.samples > 0 && left >= 2 * kShareToWrite &&
                            reasoning == Reasoning::Off && solver.is_local() &&
                            effort.tokens_a_try == SIZE_MAX;
    const size_t share = holds_back ? (left + 1) / 2 : left / orders.size();
    for (Order& order : orders) order.max_tokens = std::min(share, effort.tokens_a_try);

    const Usage usage = solver.write(orders, [&](size_t i, const Draft& draft) {
      const Reaction& reaction = tried[orders[i].seed] = react(orders[i].seed, draft);
      is_over = reaction.is_enough || draft.is_lost;
      return !is_over;
    });
    spend(usage);
    left -= std::min(left, usage.decoded_tokens);
  }
}

}  // namespace kvgraft::knowledge
