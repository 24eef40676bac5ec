#include "server/blocks.h"

#include <utility>

#include "base/json.h"
#include "server/settings.h"

namespace kvgraft::server {

HttpReply BlockWriter::run(const Model& model, const ChatTurn& turn, Request settings) {
  const auto show_life = [this] {
    constexpr double kLongestSilenceMs = 900;
    ensure_begun();
    if (is_stream_ && silence_.elapsed_ms() > kLongestSilenceMs) keep_alive();
  };
  settings.on_wait = [&](size_t /*done*/) { show_life(); };
  try {
    const ChatResult result = turn.run(settings, [&](const Message& delta, const Step* /*step*/) {
      show_life();
      if (!delta.reasoning.empty()) add({Block::Kind::Reasoning, delta.reasoning});
      if (!delta.content.empty()) add({Block::Kind::Content, delta.content});
      for (const ToolCall& call : delta.tool_calls)
        add({Block::Kind::Call, call.arguments, call.id, call.name});
    });
    visit_.account(result.completion, model.runtime.get());
    close_last();
    const bool is_context_full =
        result.completion.finish == Finish::Length &&
        std::cmp_not_equal(result.completion.usage.decoded_tokens, settings.max_tokens);
    return reply(finish(result, is_context_full, facts_of(result.completion, settings.sampling)));
  } catch (const std::exception& error) {
    if (!is_stream_ || !has_begun_) throw;
    return reply(fail(error));
  }
}

void BlockWriter::add(Block piece) {
  const std::string text = std::exchange(piece.text, {});
  if (!is_open_ || blocks_.back().kind != piece.kind) {
    close_last();
    open(blocks_.emplace_back(std::move(piece)));
    is_open_ = true;
  }
  blocks_.back().text += text;
  grow(blocks_.back(), text);
  if (blocks_.back().kind == Block::Kind::Call) close_last();
}

void BlockWriter::close_last() {
  if (std::exchange(is_open_, false)) close(blocks_.back());
}

void BlockWriter::ensure_begun() {
  if (!std::exchange(has_begun_, true)) begin();
}

void BlockWriter::send(const Json& event) {
  if (is_stream_) visit_.http.send_named_event(event["type"].get<std::string>(), dump_json(event));
  silence_ = {};
}

HttpReply BlockWriter::reply(const Json& json) const {
  return {.body = dump_json(json), .event = is_stream_ ? json["type"].get<std::string>() : ""};
}

}  // namespace kvgraft::server
