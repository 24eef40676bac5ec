// POST /v1/messages and /v1/messages/count_tokens

#include <fmt/format.h>

#include <climits>

#include "base/hash.h"
#include "server/anthropic/request.h"
#include "server/blocks.h"
#include "server/settings.h"

namespace kvgraft::server {
namespace {

constexpr ChatFields kAnthropicFields{.messages = "messages", .schema = "output_config"};

Json anthropic_error(const HttpError& error) {
  static const std::map<int, const char*> kTypes = {{401, "authentication_error"},
                                                    {403, "permission_error"},
                                                    {404, "not_found_error"},
                                                    {413, "request_too_large"},
                                                    {429, "rate_limit_error"}};
  const char* other = error.status() < 500 ? "invalid_request_error" : "api_error";
  const char* type = kTypes.contains(error.status()) ? kTypes.at(error.status()) : other;
  return {{"type", "error"}, {"error", {{"type", type}, {"message", error.what()}}}};
}

/// Claude Code compacts a conversation only on these very words.
HttpError too_long(size_t tokens, const Model& model) {
  return {400, "context_length_exceeded",
          fmt::format("prompt is too long: {} tokens > {} maximum", tokens,
                      model.runtime->model().context - 1)};
}

ChatTurn prepare(Fields& fields, const Visit& visit, const Model& model) {
  ChatRequest request = read_anthropic_request(fields);
  fields.refuse_the_rest();
  try {
    return prepare_turn(*model.runtime, std::move(request), kAnthropicFields);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::ContextOverflow) throw;
    // It was far too long to tokenize, so this is an estimate.
    throw too_long(std::max(visit.http.body.size() / 4, model.runtime->model().context), model);
  }
}

class MessageWriter : public BlockWriter {
 public:
  MessageWriter(const Visit& visit, bool is_stream, const std::string& model, size_t prompt_tokens)
      : BlockWriter(visit, is_stream),
        message_{
            {"id", random_id("msg_")},  {"type", "message"},
            {"role", "assistant"},      {"model", model},
            {"content", Json::array()}, {"stop_reason", nullptr},
            {"stop_sequence", nullptr}, {"usage", usage_of({.prompt_tokens = prompt_tokens})}} {}

 private:
  /// Anthropic's `input_tokens` are only those that were not cached.
  static Json usage_of(const Usage& usage) {
    return {{"input_tokens", usage.prompt_tokens - usage.grafted_tokens},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", usage.grafted_tokens},
            {"output_tokens", usage.decoded_tokens}};
  }

  /// Clients drop thinking that has no signature. We never check one.
  static std::string signature_of(const Block& block) {
    return block.text.empty() ? "" : to_hex(sha256(bytes_of(block.text)));
  }

  static Json to_json(const Block& block) {
    if (block.kind == Block::Kind::Content) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == Block::Kind::Reasoning) {
      return {{"type", "thinking"}, {"thinking", block.text}, {"signature", signature_of(block)}};
    }
    return {{"type", "tool_use"},
            {"id", "toolu" + block.call_id.substr(block.call_id.find('_'))},
            {"name", block.name},
            {"input", block.text.empty() ? Json::object() : Json::parse(block.text)}};
  }

  void begin() override { send({{"type", "message_start"}, {"message", message_}}); }
  void keep_alive() override { send({{"type", "ping"}}); }

  void open(const Block& block) override {
    send({{"type", "content_block_start"},
          {"index", last_index()},
          {"content_block", to_json(block)}});
  }

  void send_delta(const char* type, const char* field, std::string_view text) {
    send({{"type", "content_block_delta"},
          {"index", last_index()},
          {"delta", {{"type", type}, {field, text}}}});
  }

  void grow(const Block& block, std::string_view text) override {
    if (block.kind == Block::Kind::Content) send_delta("text_delta", "text", text);
    if (block.kind == Block::Kind::Reasoning) send_delta("thinking_delta", "thinking", text);
    if (block.kind == Block::Kind::Call) send_delta("input_json_delta", "partial_json", text);
  }

  void close(const Block& block) override {
    if (block.kind == Block::Kind::Reasoning)
      send_delta("signature_delta", "signature", signature_of(block));
    send({{"type", "content_block_stop"}, {"index", last_index()}});
    if (!is_stream()) message_["content"].push_back(to_json(block));
  }

  Json finish(const ChatResult& result, bool is_context_full, const Json& facts) override {
    Json stop = {{"stop_reason", result.message.tool_calls.empty() ? "end_turn" : "tool_use"},
                 {"stop_sequence", nullptr}};
    if (result.completion.finish == Finish::Length)
      stop["stop_reason"] = is_context_full ? "model_context_window_exceeded" : "max_tokens";
    if (result.completion.finish == Finish::StopString)
      stop = {{"stop_reason", "stop_sequence"}, {"stop_sequence", result.stop}};
    message_.update(stop);
    Json last = is_stream() ? Json{{"type", "message_delta"}, {"delta", stop}} : message_;
    last["usage"] = usage_of(result.completion.usage);
    last.update(facts);
    if (!is_stream()) return last;
    send(last);
    return {{"type", "message_stop"}};
  }

  Json fail(const std::exception& error) override { return anthropic_error(classify(error)); }

  Json message_;
};

}  // namespace

HttpReply create_message(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const Model model = visit.plain_model(fields);
  Request settings = read_settings(fields, visit, *model.runtime, "stop_sequences");
  settings.max_tokens = static_cast<int>(fields.integer("max_tokens", 0, INT_MAX).value_or(-1));
  const bool is_stream = fields.flag("stream").value_or(false);
  const ChatTurn turn = prepare(fields, visit, model);
  const size_t tokens = turn.prompt().tokens.size();
  if (tokens >= model.runtime->model().context) throw too_long(tokens, model);
  return MessageWriter(visit, is_stream, model.id, tokens).run(model, turn, std::move(settings));
}

HttpReply count_message_tokens(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const Model model = visit.plain_model(fields);
  fields.ignore({"max_tokens", "stream", "temperature", "top_k", "top_p", "stop_sequences"});
  return json_reply({{"input_tokens", prepare(fields, visit, model).prompt().tokens.size()}});
}

HttpReply anthropic_error_reply(const std::exception& error) {
  const HttpError http = classify(error);
  HttpReply reply = error_reply(http);
  reply.body = json_reply(anthropic_error(http)).body;
  return reply;
}

}  // namespace kvgraft::server
