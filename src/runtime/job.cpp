#include "runtime/job.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "engine/engine.h"
#include "store/block.h"

namespace kvgraft::runtime {
namespace {

// With logits for every token, a step needs a megabyte a token on the larger vocabularies.
constexpr size_t kLogprobStep = 64;

}  // namespace

Job::Job(const Request& request, engine::Engine& engine)
    : context_(engine.context()),
      vocabulary_(engine.vocabulary()),
      plan_(request, engine),
      ignore_eos_(request.ignore_eos),
      control_text_(request.control_text),
      wants_prompt_logprobs_(request.prompt_logprobs),
      alternatives_(request.top_logprobs.value_or(0)),
      cancel_(request.cancel),
      tokens_(request.prompt.tokens),
      sampler_(vocabulary_, request.sampling, tokens_),
      text_(request.stop) {}

void Job::place(int slot, Graft graft, engine::Engine* draft_model, store::ReplyTokens earlier) {
  drafter_.use(std::move(earlier));
  if (draft_model != nullptr) drafter_.use(ModelDrafter{*draft_model, slot, vocabulary_.size()});
  slot_ = slot;
  graft_ = std::move(graft);
  computed_ = graft_.tokens;
}

size_t Job::prompt_left() const {
  return plan_.prompt_tokens - std::min(progress(), plan_.prompt_tokens);
}

bool Job::must_rest() const {
  return mailbox_.is_full() || (uncopied_ > 0 && context_.cache().ring() > 0);
}

void Job::start(const StepCosts& costs) {
  drafter_.costs() = costs;
  drafter_.costs().plain_ms = 0;  // That depends on the length of the prompt.
  since_start_ = {};
  if (!context_.cache().adopt(slot_, graft_.tokens, std::exchange(graft_.snapshot, {}))) {
    log::warn("the stored state of {} tokens does not fit this model; recomputing", graft_.tokens);
    computed_ = graft_.tokens = 0;
  }
  post_finished_blocks();
  if (prompt_left() == 0) end(Finish::Length);
}

engine::Part Job::next_part(size_t most) {
  if (prompt_left() > 0) return next_prompt_part(most);
  const size_t still_wanted = plan_.prompt_tokens + plan_.most_generated - tokens_.size();
  part_ = drafter_.draft(tokens_, std::min({plan_.most_drafted, most - 1, still_wanted - 1}));
  // A damaged catalog may hold any number.
  const auto is_known = [&](Token token) { return std::cmp_less(token, vocabulary_.size()); };
  part_.erase(std::ranges::find_if_not(part_, is_known), part_.end());
  part_.insert(part_.begin(), tokens_.back());
  return {.slot = slot_, .position = computed_, .tokens = part_, .outputs = part_.size()};
}

engine::Part Job::next_prompt_part(size_t most) {
  const size_t to_cut = plan_.next_cut(computed_) - computed_;
  if (wants_prompt_logprobs_) most = std::min(most, kLogprobStep);
  if (plan_.recurrent && plan_.use_cache) most = std::min(most, to_cut);
  // A ring must keep the rows of the unfinished block until they are copied.
  if (const size_t ring = context_.cache().ring(); ring > 0 && plan_.use_cache) {
    most = std::min(most, ring - computed_ % store::kBlockTokens);
  }
  const size_t count = std::min(plan_.pinned ? to_cut : most, prompt_left());

  const std::span<const Token> next = tokens().subspan(computed_, count);
  part_.assign(next.begin(), next.end());
  const bool leads_to_reply = count == prompt_left() && plan_.most_generated > 0;
  return {.slot = slot_,
          .position = computed_,
          .tokens = part_,
          .outputs = wants_prompt_logprobs_ ? count : static_cast<size_t>(leads_to_reply)};
}

void Job::absorb(size_t offset, double ms, bool shared) {
  written_ = std::max(written_, computed_ + part_.size());
  ++counters_.steps;
  if (shared) ++counters_.batched_steps;
  if (prompt_left() > 0) {
    prompt_tokens_per_ms_ = static_cast<double>(part_.size()) / std::max(ms, 1.0);
    absorb_prompt(offset);
  } else {
    if (!shared) drafter_.costs().record(part_.size() - 1, ms);
    absorb_reply(offset);
  }
  if (finish_) {
    end(*finish_);
  } else {
    post_finished_blocks();
  }
}

void Job::absorb_prompt(size_t offset) {
  if (wants_prompt_logprobs_) {
    for (size_t i = 0; i < part_.size() && i + 1 < prompt_left(); ++i) {
      prompt_logprobs_.push_back(engine::log_probabilities(
          context_.logits(offset + i), tokens_[computed_ + i + 1], alternatives_));
    }
  }
  computed_ += part_.size();
  prefill_ms_ = since_start_.elapsed_ms();
  if (prompt_left() > 0) return;
  if (plan_.most_generated == 0) {
    finish_ = Finish::Length;
  } else {
    generate(context_.logits(offset + part_.size() - 1));
  }
}

// A drafted token's logits count only if the sampler chose that very token. The sampler so sees
// the logits of plain decoding, in their order, and no others.
void Job::absorb_reply(size_t offset) {
  size_t kept = 0;
  do {
    generate(context_.logits(offset + kept));
    ++kept;
  } while (!finish_ && kept < part_.size() && part_[kept] == tokens_.back());
  computed_ += kept;
  counters_.drafted_tokens += part_.size() - 1;
  counters_.accepted_tokens += kept - 1;
  if (kept < part_.size()) context_.cache().truncate(slot_, computed_);
}

void Job::generate(std::span<const float> logits) {
  const Token token = sampler_.next(logits);
  tokens_.push_back(token);
  if (plan_.most_drafted > 0) drafter_.observe(tokens_);

  std::string text;
  if (vocabulary_.ends_reply(token) && !ignore_eos_) {
    finish_ = Finish::EndOfText;
  } else {
    text = text_.add(vocabulary_.piece(token, control_text_));
    if (tokens_.size() == plan_.prompt_tokens + plan_.most_generated) finish_ = Finish::Length;
    if (text_.stopped()) finish_ = Finish::StopString;
  }
  if (finish_) text += text_.finish();
  mailbox_.post(Generated{token, std::move(text), {logits.begin(), logits.end()}});
}

void Job::post_finished_blocks() {
  if (!plan_.use_cache) return;
  const size_t last_cut = plan_.cuts.empty() ? 0 : plan_.cuts.back();
  const size_t finished = plan_.pinned ? std::min(progress(), last_cut) : progress();
  while (plan_.next_cut(graft_.stored) <= finished) post_block(plan_.next_cut(graft_.stored));
}

void Job::post_block(size_t end) {
  ++uncopied_;
  mailbox_.post(BlockReady{end, context_.cache().snapshot(slot_)});
  graft_.stored = end;
}

void Job::end(Finish finish) {
  post_finished_blocks();
  if (plan_.use_cache && !plan_.pinned && computed_ > graft_.stored) post_block(computed_);
  context_.cache().truncate(slot_, 0);
  ended_ = true;
  mailbox_.post(Ended{.finish = finish});
}

void Job::end_with(std::exception_ptr error) {
  ended_ = true;
  mailbox_.post(Ended{.error = std::move(error)});
}

}  // namespace kvgraft::runtime
