#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "chat/chat_template.h"
#include "chat/json_grammar.h"
#include "chat/reply_grammar.h"
#include "chat/reply_parser.h"
#include "kvgraft/chat.h"
#include "runtime/reply_text.h"

namespace kvgraft {
namespace {

using RequestPart = ChatRequestError::Part;

/// Runs `work`, and blames an InvalidInput that it throws on `part`.
template <class Work>
auto blame(RequestPart part, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput) throw;
    throw ChatRequestError(part, error.what());
  }
}

/// The tools that the reply may call. Removes all from a conversation whose reply may call none.
std::vector<chat::Tool> callable_tools(ChatRequest& request) {
  std::string& text = request.conversation.tools;
  std::vector<chat::Tool> tools;
  if (!text.empty() && request.tool_choice != ToolChoice::None) {
    tools =
        blame(RequestPart::Tools, [&] { return chat::read_tools(parse_json(text, "`tools`")); });
  }
  if (tools.empty()) text.clear();
  if (!request.tool_name.empty()) {
    std::erase_if(tools, [&](const chat::Tool& tool) { return tool.name != request.tool_name; });
  }
  if (tools.empty() && request.tool_choice == ToolChoice::Required) {
    throw ChatRequestError(RequestPart::ToolChoice,
                           "the tool choice asks for a tool that is not among the tools");
  }
  if (!request.grammar.empty() && (!tools.empty() || !request.schema.empty())) {
    throw ChatRequestError(tools.empty() ? RequestPart::Schema : RequestPart::Tools,
                           "a grammar cannot be combined with tools or a JSON schema");
  }
  return tools;
}

Json template_variables(const Conversation& conversation) {
  if (conversation.variables.empty()) return Json::object();
  Json variables = parse_json(conversation.variables, "the template's variables");
  if (!variables.is_object())
    fail(ErrorKind::InvalidInput, "the template's variables must be a JSON object");
  return variables;
}

/// Renders with the effort, or without it if the template does not know that level.
chat::Rendering render_with_effort(const chat::ChatTemplate& chat_template,
                                   Conversation& conversation, Json variables,
                                   const std::string& effort) {
  const std::string without_effort = dump_json(variables);
  if (!effort.empty()) variables.emplace("reasoning_effort", effort);
  conversation.variables = dump_json(variables);
  try {
    return chat_template.render(conversation);
  } catch (const Error&) {
    if (conversation.variables == without_effort) throw;
    conversation.variables = without_effort;
    return chat_template.render(conversation);
  }
}

/// Unique within a conversation, yet the same whenever the prompt and the call are.
std::string call_id(const Prompt& prompt, const ToolCall& call, size_t index) {
  constexpr size_t kDigits = 24;
  Sha256 hash;
  hash.field(std::to_string(index)).field(call.name).field(call.arguments);
  hash.update(std::as_bytes(std::span(prompt.tokens)));
  return "call_" + to_hex(hash.finish()).substr(0, kDigits);
}

}  // namespace

struct ChatTurn::Impl {
  Runtime& runtime;
  Prompt prompt;
  std::string grammar;
  Json schema;
  chat::ReplyRules rules;
  chat::ReplyFormat format;  ///< Without the markup that this reply cannot have.
  bool has_markup = false;
  chat::ReplyParser::Place start = chat::ReplyParser::Place::Start;
};

ChatTurn::ChatTurn(Runtime& runtime, ChatRequest request) {
  const chat::ChatTemplate& chat_template = runtime.chat_template();
  const auto turn = std::make_shared<Impl>(runtime);
  chat::ReplyFormat& format = turn->format = chat_template.format();
  chat::ReplyRules& rules = turn->rules;
  rules = {.tools = callable_tools(request),
           .must_call = request.tool_choice == ToolChoice::Required,
           .may_call_several = request.parallel_calls};
  if (!request.schema.empty()) {
    turn->schema =
        blame(RequestPart::Schema, [&] { return parse_json(request.schema, "the JSON schema"); });
    rules.schema = &turn->schema;
  }

  // An answer that has begun, or that the caller's grammar binds, has no room for reasoning.
  Conversation& conversation = request.conversation;
  const bool has_no_room = !conversation.opening.empty() || !request.grammar.empty();
  Json variables = template_variables(conversation);
  const std::string& reasoning_switch = chat_template.reasoning_switch();
  if (request.reason) variables.emplace(reasoning_switch, *request.reason);
  if (rules.must_call || rules.schema != nullptr) variables.emplace(reasoning_switch, false);
  if (has_no_room) variables[reasoning_switch] = false;
  rules.may_reason = variables.value(reasoning_switch, Json()) != false;

  blame(RequestPart::Messages, [&] {
    const chat::Rendering rendering =
        render_with_effort(chat_template, conversation, variables, request.reasoning_effort);
    rules.is_reasoning = format.opens_reasoning(rendering.last_markup());
    turn->prompt = runtime.tokens_of(rendering);
  });

  turn->grammar = std::move(request.grammar);
  const bool holds_calls = rules.must_call ||
                           (!rules.tools.empty() && !chat_template.has_own_calls()) ||
                           std::ranges::any_of(rules.tools, &chat::Tool::is_strict);
  if (holds_calls || rules.schema != nullptr) {
    turn->grammar = blame(rules.schema != nullptr ? RequestPart::Schema : RequestPart::Tools,
                          [&] { return chat::reply_grammar(format, rules); });
  }

  if (rules.tools.empty()) format.calls.reset();
  if (has_no_room) format = {.calls = format.calls};
  turn->has_markup = !format.is_plain();
  if (!request.split_reasoning) format = {.calls = format.calls};
  if (format.reasons() && rules.is_reasoning) turn->start = chat::ReplyParser::Place::Reasoning;
  impl_ = turn;
}

const Prompt& ChatTurn::prompt() const { return impl_->prompt; }

ChatResult ChatTurn::run(Request settings, const OnDelta& on_delta) const {
  const Impl& turn = *impl_;
  chat::ReplyParser parser(turn.format, turn.rules.tools, turn.start);
  runtime::ReplyText content(std::exchange(settings.stop, {}));
  ChatResult result{.message = {.role = "assistant"}};
  const auto has_ended = [&] {
    return content.stopped() ||
           (!turn.rules.may_call_several && !result.message.tool_calls.empty());
  };
  const auto report = [&](Message delta, const Step* step) {
    delta.content = content.add(delta.content);
    if (step == nullptr || !delta.tool_calls.empty()) delta.content += content.finish();
    if (content.stopped()) delta.tool_calls.clear();
    if (!turn.rules.may_call_several && delta.tool_calls.size() > 1) delta.tool_calls.resize(1);
    size_t index = result.message.tool_calls.size();
    for (ToolCall& call : delta.tool_calls) call.id = call_id(turn.prompt, call, index++);
    chat::append(result.message, delta);
    if (on_delta) on_delta(delta, step);
  };

  // Only the parser knows where the content is, so it ends the generation as a caller would.
  std::stop_source end;
  const std::stop_callback on_cancel(std::exchange(settings.cancel, end.get_token()),
                                     [&] { end.request_stop(); });
  settings.on_step = [&, on_step = std::move(settings.on_step)](const Step& step) {
    if (on_step) on_step(step);
    if (parser.is_reasoning()) ++result.reasoning_tokens;
    report(parser.feed(step.text), &step);
    if (has_ended()) end.request_stop();
  };
  settings.prompt = turn.prompt;
  settings.control_text = turn.has_markup;
  if (!turn.grammar.empty()) settings.sampling.grammar = turn.grammar;
  result.completion = turn.runtime.generate(settings);

  Finish& finish = result.completion.finish;
  if (has_ended()) {
    finish = Finish::EndOfText;
  } else {
    report(parser.finish(finish != Finish::EndOfText), nullptr);
  }
  if (content.stopped()) {
    finish = Finish::StopString;
    result.stop = content.stop();
  }
  if (finish == Finish::EndOfText && turn.rules.schema != nullptr &&
      result.message.tool_calls.empty()) {
    chat::check_reply(turn.schema, result.message.content);
  }
  return result;
}

}  // namespace kvgraft
