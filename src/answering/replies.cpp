#include "answering/replies.h"

#include <fmt/format.h>

#include "solutions/solver.h"
#include "solutions/vote.h"

namespace kvgraft::knowledge {
namespace {

/// While a reply is not streamed, the caller still hears from us after this many tokens.
constexpr size_t kQuietTokens = 16;

}  // namespace

Request Replies::base_request() const {
  Request request = session_.request();
  request.max_tokens = options_.max_tokens;
  request.use_cache = options_.use_cache && options_.via != Via::Paste;
  request.cache_salt = options_.cache_salt;
  return request;
}

Request Replies::request_for(const Dialogue& dialogue) const {
  return knowledge::request_for(session_.runtime(), dialogue, base_request());
}

Attempt Replies::vote(Request request, bool is_prose, const std::function<void(Attempt&)>& read) {
  if (is_prose) {
    request.sampling = options_.sampling;
    request.stop = options_.stop;
  }
  streamed_ = is_prose && options_.effort == 1;
  listen(request);
  Vote votes(options_.effort);
  std::vector<Attempt> attempts;
  Usage usage;
  bool settled = false;
  while (!settled && !votes.is_decided()) {
    Attempt& attempt = attempts.emplace_back(Attempt{session_.runtime().generate(request)});
    usage += attempt.completion.usage;
    if (attempt.completion.finish != Finish::Cancelled) read(attempt);
    // A failed check outweighs any number of votes.
    const bool verified = checked_by(attempt.checks).has_value();
    votes.add(attempt.checks.empty() || verified ? attempt.answer : std::nullopt);
    settled = verified || session_.cancelled();

    const std::string grammar = std::move(request.sampling.grammar);
    request.sampling = sampling_for(options_.sampling.seed + attempts.size());
    request.sampling.grammar = grammar;
  }
  const double first_token_ms = attempts.front().completion.timings.first_token_ms;
  Attempt winner = std::move(settled ? attempts.back() : attempts[votes.winner()]);
  if (attempts.size() > 1 && !settled) {
    winner.remark = fmt::format("{} of {} replies agree.{}{}", votes.votes(), attempts.size(),
                                winner.remark.empty() ? "" : " ", winner.remark);
  }
  winner.completion.usage = usage;
  winner.completion.timings.first_token_ms = first_token_ms;
  return winner;
}

void Replies::listen(Request& request) {
  request.on_step = [this, prompt = request.prompt.tokens.size(),
                     tokens = size_t{0}](const Step& step) mutable {
    if (streamed_ && options_.on_text && !step.text.empty()) options_.on_text(step.text);
    if (!streamed_ && options_.on_wait && ++tokens % kQuietTokens == 0) options_.on_wait(prompt);
  };
  request.on_wait = options_.on_wait;
}

}  // namespace kvgraft::knowledge
