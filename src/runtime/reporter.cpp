#include "runtime/reporter.h"

#include <utility>

#include "engine/sampler.h"

namespace kvgraft::runtime {

Reporter::Reporter(const Request& request) : request_(request), tokens_(request.prompt.tokens) {}

void Reporter::add(const Generated& generated) {
  tokens_.push_back(generated.token);
  if (muted_ || request_.cancel.stop_requested()) return;

  Timings& timings = completion_.timings;
  if (completion_.tokens.empty()) {
    timings.first_token_ms = elapsed_ms();
  } else {
    timings.decode_ms = elapsed_ms() - timings.first_token_ms;
  }
  completion_.tokens.push_back(generated.token);
  completion_.text += generated.text;
  logits_hash_.update(std::as_bytes(std::span(generated.logits)));

  Step step{.token = generated.token, .text = generated.text};
  if (request_.keep_logits) step.logits = generated.logits;
  if (request_.top_logprobs) {
    step.logprobs = &completion_.logprobs.emplace_back(
        engine::log_probabilities(generated.logits, generated.token, *request_.top_logprobs));
  }
  if (request_.on_step) request_.on_step(step);
}

Completion Reporter::finish(Finish finish) {
  const size_t prompt_tokens = request_.prompt.tokens.size();
  // The model may have run to its end ahead of a caller who cancelled.
  const bool withheld = prompt_tokens + completion_.tokens.size() < tokens_.size();
  completion_.finish = withheld ? Finish::Cancelled : finish;
  completion_.logits_sha256 = to_hex(logits_hash_.finish());
  completion_.usage.prompt_tokens = prompt_tokens;
  completion_.usage.decoded_tokens = completion_.tokens.size();
  return std::move(completion_);
}

}  // namespace kvgraft::runtime
