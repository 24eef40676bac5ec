#include "server/openai/chat_request.h"

#include <algorithm>

#include "base/json.h"
#include "chat/tool_grammar.h"
#include "server/openai/messages.h"

namespace kvgraft::server {
namespace {

struct Tools {
  Json offered = Json::array();   ///< As the template gets them.
  Json callable = Json::array();  ///< Their functions, or the one that `tool_choice` names.
  bool required = false;
  bool parallel = true;
};

Tools read_tools(Fields& fields) {
  Tools tools{.parallel = fields.flag("parallel_tool_calls").value_or(true)};
  std::optional<std::string> named;
  std::string choice = "required";
  if (const Json* given = fields.any("tool_choice"); given != nullptr && given->is_object()) {
    named = fields.nested("tool_choice").nested("function").required_string("name");
  } else {
    choice = fields.one_of("tool_choice", {"auto", "none", "required"});
  }
  for (Fields& tool : fields.objects("tools")) {
    tool.one_of("type", {"function"});
    Fields function = tool.nested("function");
    const std::string name = function.required_string("name");
    function.object("parameters");
    if (choice == "none") continue;
    tools.offered.push_back(tool.json());
    if (!named || name == named) tools.callable.push_back(function.json());
  }
  tools.required = choice == "required";
  if (tools.required && tools.callable.empty()) {
    fields.refuse("tool_choice", "asks for a tool that is not in `tools`");
  }
  return tools;
}

/// Fits the request, and the markup expected in its reply, to the tools.
void apply_tools(const Tools& tools, const Fields& fields, ChatRequest& chat) {
  if (tools.offered.empty()) {
    chat.format.tools = chat::ToolSyntax::None;
    return;
  }
  Request& request = chat.generation.request;
  if (chat.format.tools == chat::ToolSyntax::None) {
    fields.refuse("tools", "needs a model that writes calls as Qwen, Llama 3 or Gemma 4 do");
  }
  if (chat.generation.grammar_field == "grammar") {
    fields.refuse("tools", "cannot be combined with `grammar`");
  }
  const Json& schema = chat.generation.schema;
  if (tools.required || !schema.is_null() ||
      std::any_of(tools.callable.begin(), tools.callable.end(), chat::is_strict)) {
    fields.blame("tools", [&] {
      request.sampling.grammar =
          chat::tool_grammar(chat.format.tools, tools.callable, tools.required, schema);
    });
  }
  if (!tools.parallel) request.stop.emplace_back(chat::call_markers(chat.format.tools).close);
  chat.tools = tools.offered;
}

std::string read_variables(Fields& fields, const ModelInfo& model, bool may_reason) {
  const auto is_used = [&](std::string_view name) {
    return model.chat_template.find(name) != std::string::npos;
  };
  Json variables = fields.nested("chat_template_kwargs").json();
  const std::optional<std::string> effort = fields.string("reasoning_effort");
  if (effort && is_used("reasoning_effort")) {
    variables["reasoning_effort"] = *effort;
  } else if (effort && is_used("enable_thinking")) {
    variables.emplace("enable_thinking", effort != "none");
  } else if (effort && (effort != "none" || may_reason)) {
    fields.refuse("reasoning_effort", "has no counterpart in this model's chat template");
  }
  if (!may_reason) variables["enable_thinking"] = false;
  return dump_json(variables);
}

/// As in llama-server, a conversation that ends with the assistant's text has that continued.
Conversation read_conversation(Fields& fields) {
  Conversation conversation{
      .messages = read_messages(fields),
      .add_generation_prompt = fields.flag("add_generation_prompt").value_or(true)};
  Message& last = conversation.messages.back();
  if (last.role == "assistant" && last.tool_calls.empty() && conversation.add_generation_prompt &&
      conversation.messages.size() > 1) {
    conversation.opening = std::move(last.content);
    conversation.messages.pop_back();
  }
  return conversation;
}

}  // namespace

ChatRequest read_chat_request(Fields& fields, const Visit& visit) {
  const Runtime& runtime = visit.service.runtime;
  ChatRequest chat{.generation = read_generation(fields, visit),
                   .format = chat::ReplyFormat::of_template(runtime.model().chat_template)};
  Request& request = chat.generation.request;
  const auto alternatives = fields.integer("top_logprobs", 0, kMaxAlternatives);
  if (fields.flag("logprobs").value_or(false)) {
    request.top_logprobs = alternatives.value_or(0);
  } else if (alternatives > 0) {
    fields.refuse("top_logprobs", "needs `logprobs` to be true");
  }
  chat.generation.check_volume(fields, 1, 0, runtime.model().context);

  const Tools tools = read_tools(fields);
  Conversation conversation = read_conversation(fields);
  // An answer that has begun, or that a grammar binds from its first token, has no room to reason.
  if (!conversation.opening.empty() || tools.required || !request.sampling.grammar.empty()) {
    chat.format.reasoning = {};
  }
  apply_tools(tools, fields, chat);
  request.control_text = !chat.format.is_plain();

  if (!tools.offered.empty()) conversation.tools = dump_json(tools.offered);
  conversation.variables =
      read_variables(fields, runtime.model(), !chat.format.reasoning.open.empty());
  if (fields.one_of("reasoning_format", {"auto", "deepseek", "none"}) == "none") {
    chat.format.reasoning = {};
  }
  fields.require_neutral({{"echo", false}, {"parse_tool_calls", true}});
  fields.refuse_the_rest();
  fields.blame("messages", [&] { chat.prompt = runtime.chat_prompt(conversation); });
  return chat;
}

}  // namespace kvgraft::server
