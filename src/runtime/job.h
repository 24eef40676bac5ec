#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <span>
#include <stop_token>
#include <vector>

#include "base/stopwatch.h"
#include "engine/context.h"
#include "engine/sampler.h"
#include "runtime/drafter.h"
#include "runtime/mailbox.h"
#include "runtime/plan.h"
#include "runtime/reply_text.h"

namespace kvgraft::runtime {

/// The state that a request found, already in its slot's rows.
struct Graft {
  size_t tokens = 0;
  std::vector<std::byte> snapshot;
  size_t stored = 0;  ///< The store has blocks up to here; new ones go on from there.
};

/// One request as the model sees it: which tokens to compute next, and what their logits mean.
///
/// From its submission until it posts `Ended`, it belongs to the scheduler's thread, and its caller
/// may use only `plan`, `mailbox`, `progress`, `mark_copied` and `abandon`.
class Job {
 public:
  /// Throws if the request is not valid.
  Job(const Request& request, engine::Engine& engine);

  /// Gives the job its slot, which is also its slot of `draft_model`, before it is submitted.
  void place(int slot, Graft graft, engine::Engine* draft_model = nullptr,
             store::ReplyTokens earlier = nullptr);

  const Plan& plan() const { return plan_; }
  Mailbox& mailbox() { return mailbox_; }
  /// How many tokens have their state in the slot.
  size_t progress() const { return computed_; }
  /// The caller has copied the rows of one more `BlockReady`.
  void mark_copied() { --uncopied_; }
  void abandon() { abandoned_ = true; }

  int slot() const { return slot_; }
  bool is_cancelled() const { return abandoned_ || cancel_.stop_requested(); }
  bool has_ended() const { return ended_; }
  /// In its latest step of the prompt; 0 before the first.
  double prompt_tokens_per_ms() const { return prompt_tokens_per_ms_; }
  /// Whether it must wait for its caller, to read its mailbox or to copy rows out of a ring.
  bool must_rest() const;
  size_t prompt_left() const;

  /// Makes the graft the slot's sequence. `costs` are what earlier jobs have learnt.
  void start(const StepCosts& costs = {});
  const StepCosts& costs() { return drafter_.costs(); }
  /// The next tokens to compute: at least one, and at most `most` unless a pinned chunk is longer.
  engine::Part next_part(size_t most);
  /// Takes in the last part, whose first token was number `offset` of a batch that took `ms`.
  void absorb(size_t offset, double ms, bool shared);
  void end(Finish finish);
  void end_with(std::exception_ptr error);

  /// The prompt, then the reply.
  std::span<const Token> tokens() const { return tokens_; }
  /// The end of the furthest rows that it wrote, refused drafts included.
  size_t written() const { return written_; }
  size_t grafted() const { return graft_.tokens; }
  double prefill_ms() const { return prefill_ms_; }
  const Counters& counters() const { return counters_; }
  std::vector<Logprobs> take_prompt_logprobs() { return std::move(prompt_logprobs_); }

 private:
  engine::Part next_prompt_part(size_t most);
  void absorb_prompt(size_t offset);
  void absorb_reply(size_t offset);
  void generate(std::span<const float> logits);
  void post_finished_blocks();
  void post_block(size_t end);

  engine::Context& context_;
  const engine::Vocabulary& vocabulary_;
  const Plan plan_;
  const bool ignore_eos_;
  const bool control_text_;
  const bool wants_prompt_logprobs_;
  const size_t alternatives_;
  const std::stop_token cancel_;
  std::atomic<bool> abandoned_ = false;
  Mailbox mailbox_;

  int slot_ = 0;
  Graft graft_;
  std::vector<Token> tokens_;
  std::atomic<size_t> computed_ = 0;
  size_t written_ = 0;
  std::atomic<size_t> uncopied_ = 0;
  std::vector<Token> part_;  ///< What is being computed; in a reply, a token and its draft.
  engine::Sampler sampler_;
  Drafter drafter_;
  ReplyText text_;
  std::optional<Finish> finish_;
  bool ended_ = false;

  Stopwatch since_start_;
  double prefill_ms_ = 0;
  double prompt_tokens_per_ms_ = 0;
  Counters counters_;
  std::vector<Logprobs> prompt_logprobs_;
};

}  // namespace kvgraft::runtime
