#include "answering/replies.h"

#include <fmt/format.h>

#include "chat/chat_template.h"
#include "chat/reply_parser.h"
#include "learning/solver.h"
#include "learning/vote.h"
#include "runtime/reply_text.h"
#include "tables/rows.h"

namespace kvgraft::knowledge {
namespace {

/// While no text is streamed, the caller still hears from us after this many tokens.
constexpr size_t kQuietTokens = 16;

}  // namespace

void report_failure(Attempt& attempt, std::string_view what, std::string_view why) {
  attempt.answer.reset();
  attempt.completion.text =
      fmt::format("There is no answer: the {} that the model wrote failed ({}).", what, why);
  attempt.remark = fmt::format("The {} failed: {}.", what, why);
}

void align_rows(Attempt& attempt) {
  std::string& text = attempt.completion.text;
  if (!attempt.rows || !attempt.answer || attempt.rows->size() * attempt.columns.size() <= 1 ||
      !text.ends_with(*attempt.answer))
    return;
  text.replace(text.size() - attempt.answer->size(), text.npos,
               table_of(attempt.columns, *attempt.rows));
}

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
  request.on_wait = options_.on_wait;
  // Any other reply has begun already or follows a grammar, and has no room for thoughts.
  const bool may_think = is_prose && request.sampling.grammar.empty() &&
                         session_.runtime().chat_template().format().reasons();
  Vote votes(options_.effort);
  std::vector<Attempt> attempts;
  Usage usage;
  bool settled = false;
  while (!settled && !votes.is_decided()) {
    Attempt& attempt =
        attempts.emplace_back(may_think ? generate_apart(request) : generate(request));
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

Attempt Replies::generate(Request request) {
  request.on_step = [&](const Step& step) { report(step.text, request); };
  return {session_.runtime().generate(request)};
}

Attempt Replies::generate_apart(Request request) {
  using Place = chat::ReplyParser::Place;
  const chat::ChatTemplate& chat_template = session_.runtime().chat_template();
  chat::ReplyFormat format = chat_template.format();
  format.calls.reset();
  // Our prompts ask for no thoughts, but some templates open them whatever they are told.
  const chat::Rendering prompt = chat_template.render(
      {.messages = {from_user("?")}, .variables = R"({"enable_thinking": false})"});
  const std::vector<chat::Tool> no_tools;
  chat::ReplyParser parser(
      format, no_tools,
      format.opens_reasoning(prompt.last_markup()) ? Place::Reasoning : Place::Start);

  // A stop string ends the reply only outside the thoughts, so we look for it ourselves.
  runtime::ReplyText content(std::exchange(request.stop, {}));
  std::stop_source end;
  const std::stop_callback on_cancel(std::exchange(request.cancel, end.get_token()),
                                     [&] { end.request_stop(); });
  Message reply;
  const auto take = [&](Message piece, bool is_last) {
    if (content.stopped()) return;
    piece.content = content.add(piece.content);
    if (is_last) piece.content += content.finish();
    if (content.stopped()) end.request_stop();
    chat::append(reply, piece);
    report(piece.content, request);
  };
  request.control_text = true;
  request.on_step = [&](const Step& step) { take(parser.feed(step.text), false); };
  Completion completion = session_.runtime().generate(request);
  take(parser.finish(), true);
  completion.text = std::move(reply.content);
  if (content.stopped()) completion.finish = Finish::StopString;
  return {.completion = std::move(completion), .reasoning = std::move(reply.reasoning)};
}

void Replies::report(std::string_view text, const Request& request) {
  if (streamed_ && !text.empty()) {
    quiet_tokens_ = 0;
    if (options_.on_text) options_.on_text(text);
  } else if (++quiet_tokens_ % kQuietTokens == 0 && options_.on_wait) {
    options_.on_wait(request.prompt.tokens.size());
  }
}

}  // namespace kvgraft::knowledge
