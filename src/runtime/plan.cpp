#include "runtime/plan.h"

#include <algorithm>

#include "base/error.h"
#include "engine/engine.h"
#include "store/block.h"

namespace kvgraft::runtime {
namespace {

static_assert(engine::kGrid == store::kBlockTokens, "a pinned chunk must be one block");

// Longer drafts would be no faster, and each drafted token needs a row of logits.
constexpr int kLongestDraft = 64;

void check_request(const Request& request, const engine::Engine& engine) {
  const size_t tokens = request.prompt.tokens.size();
  const size_t context = engine.shape().tokens;
  if (tokens == 0) fail(ErrorKind::InvalidInput, "the prompt is empty");
  if (tokens > context || (tokens == context && request.max_tokens != 0)) {
    fail(ErrorKind::ContextOverflow,
         "the prompt has {} tokens, and the context of {} must hold it and the reply (see -c)",
         tokens, context);
  }
  for (const Token token : request.prompt.tokens) engine.vocabulary().check(token);
  if (request.top_logprobs.value_or(0) < 0) {
    fail(ErrorKind::InvalidInput, "the number of alternative tokens cannot be negative");
  }
}

std::vector<size_t> cuts_for(const Request& request, const Plan& plan) {
  const size_t end = plan.prompt_tokens;
  const bool generates = plan.most_generated > 0;
  std::vector<size_t> cuts = request.prompt.boundaries;
  for (size_t cut = engine::kGrid; cut <= end; cut += engine::kGrid) cuts.push_back(cut);
  // Pinned cuts shape the logits, so nothing but the prompt may decide them.
  if (!plan.pinned) {
    if (request.owner) cuts.push_back(request.owner->tokens);
    // The same prompt again must compute its last token, for the logits. An entry is never asked
    // again without a question after it.
    const bool is_entry = !generates && request.owner.has_value();
    cuts.push_back(plan.recurrent && !is_entry ? end - 1 : end);
  }
  if (!generates) cuts.push_back(end);

  std::erase_if(cuts, [end](size_t cut) { return cut == 0 || cut > end; });
  std::ranges::sort(cuts);
  cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
  return cuts;
}

}  // namespace

Plan::Plan(const Request& request, const engine::Engine& engine)
    : pinned(engine.shape().level == Exactness::Pinned),
      recurrent(engine.model().is_recurrent()),
      use_cache(request.use_cache && engine.can_graft()),
      prompt_tokens(request.prompt.tokens.size()) {
  check_request(request, engine);
  const size_t room = engine.shape().tokens - prompt_tokens;
  most_generated = request.max_tokens < 0 ? room : std::min<size_t>(room, request.max_tokens);
  if (use_cache && !request.prompt_logprobs) {
    most_grafted = most_generated > 0 ? prompt_tokens - 1 : prompt_tokens;
  }
  if (can_draft()) most_drafted = std::clamp(request.draft, 0, kLongestDraft);
  cuts = cuts_for(request, *this);
}

size_t Plan::next_cut(size_t position) const {
  const auto next = std::ranges::upper_bound(cuts, position);
  return next != cuts.end() ? *next : store::block_limit(position);
}

}  // namespace kvgraft::runtime
