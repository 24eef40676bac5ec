// POST /v1/chat/completions

#include "base/hash.h"
#include "server/openai/chat_request.h"
#include "server/openai/envelope.h"
#include "server/openai/knowledge_chat.h"
#include "server/openai/logprobs.h"
#include "server/openai/messages.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

/// Enough of a prompt's last tokens to show whether it has opened the reasoning.
constexpr size_t kPromptEndTokens = 32;
constexpr size_t kCallIdDigits = 24;

std::string end_of(const Prompt& prompt, const Runtime& runtime) {
  const std::span tokens = prompt.tokens;
  return runtime.detokenize(tokens.last(std::min(tokens.size(), kPromptEndTokens)));
}

/// One choice, from its first token to its finish reason.
class Choice {
 public:
  Choice(const ChatRequest& chat, const Runtime& runtime, Envelope& envelope)
      : chat_(chat),
        runtime_(runtime),
        envelope_(envelope),
        parser_(chat.format, end_of(chat.prompt, runtime), chat.tools) {}

  void complete(int index) {
    Request request = chat_.generation.request_for(chat_.prompt, index);
    const bool wants_logprobs = request.top_logprobs.has_value();
    request.on_step = [this](const Step& step) { add(parser_.feed(step.text), step.logprobs); };
    const Completion completion = envelope_.generate(std::move(request));
    add(parser_.finish(), nullptr);

    Json choice;
    if (envelope_.is_stream()) {
      choice["delta"] = Json::object();
    } else {
      choice["message"] = message_json(message_);
      if (wants_logprobs) choice["logprobs"] = chat_logprobs(runtime_, completion.logprobs);
    }
    if (!message_.tool_calls.empty() && completion.finish != Finish::Length) {
      choice["finish_reason"] = "tool_calls";
    }
    envelope_.close(std::move(choice), completion);
  }

 private:
  void add(Message piece, const Logprobs* logprobs) {
    const size_t earlier_calls = message_.tool_calls.size();
    for (size_t i = 0; i < piece.tool_calls.size(); ++i) {
      piece.tool_calls[i].id = call_id(piece.tool_calls[i], earlier_calls + i);
    }
    chat::append(message_, piece);
    if (!envelope_.is_stream()) return;

    if (!std::exchange(has_begun_, true)) envelope_.send({{"delta", message_json({})}});
    Json part = {{"delta", delta_json(piece, earlier_calls)}};
    if (logprobs != nullptr) part["logprobs"] = chat_logprobs(runtime_, {logprobs, 1});
    if (!part["delta"].empty() || logprobs != nullptr) envelope_.send(part);
  }

  /// Unique within a conversation, yet the same whenever the prompt and the call are.
  std::string call_id(const ToolCall& call, size_t index) const {
    Sha256 hash;
    hash.field(std::to_string(index)).field(call.name).field(call.arguments);
    hash.update(std::as_bytes(std::span(chat_.prompt.tokens)));
    return "call_" + to_hex(hash.finish()).substr(0, kCallIdDigits);
  }

  const ChatRequest& chat_;
  const Runtime& runtime_;
  Envelope& envelope_;
  chat::ReplyParser parser_;
  Message message_;
  bool has_begun_ = false;
};

}  // namespace

HttpReply complete_chat(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  // Like llama-server, we answer to any other name.
  if (fields.string("model").value_or("").ends_with(kKnowledgeSuffix)) {
    return chat_from_knowledge(fields, visit);
  }

  const ChatRequest chat = read_chat_request(fields, visit);
  Envelope envelope(visit, chat.generation, Envelope::Kind::Chat, visit.service.model_id);
  for (int index = 0; index < chat.generation.choices; ++index) {
    Choice(chat, visit.service.runtime, envelope).complete(index);
  }
  return envelope.finish();
}

}  // namespace kvgraft::server
