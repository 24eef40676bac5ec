#include "server/openai/messages.h"

#include "base/json.h"
#include "server/settings.h"

namespace kvgraft::server {
namespace {

std::string read_content(Fields& message) {
  const Json* content = message.any("content");
  if (content == nullptr || !content->is_array()) return message.string("content").value_or("");
  std::string text;
  for (Fields& part : message.objects("content")) {
    const std::string type = part.required_string("type");
    if (type != "text" && type != "refusal") part.refuse("type", "is not supported: only text is");
    add_part(text, part.required_string(type));
  }
  return text;
}

ToolCall read_call(Fields& call) {
  call.one_of("type", {"function"});
  Fields function = call.nested("function");
  const Json* arguments = function.any("arguments");
  return {.id = call.string("id").value_or(""),
          .name = function.required_string("name"),
          .arguments = arguments != nullptr && arguments->is_object()
                           ? dump_json(*arguments)
                           : function.string("arguments").value_or("")};
}

// Clients send messages back with whatever they noted on them, so other fields are let through.
Message read_message(Fields& fields) {
  fields.required_string("role");
  const std::string role =
      fields.one_of("role", {"system", "developer", "user", "assistant", "tool"});
  Message message{.role = role == "developer" ? "system" : role,
                  .content = read_content(fields),
                  .reasoning = fields.string("reasoning_content").value_or(""),
                  .tool_call_id = fields.string("tool_call_id").value_or(""),
                  .name = fields.string("name").value_or("")};
  if (role != "assistant" && fields.any("content") == nullptr) {
    fields.refuse("content", "is required");
  }
  for (Fields& call : fields.objects("tool_calls")) message.tool_calls.push_back(read_call(call));
  for (const char* unreadable : {"audio", "images", "function_call"}) {
    const Json* value = fields.any(unreadable);
    if (value != nullptr && !value->empty()) fields.refuse(unreadable, "is not supported");
  }
  return message;
}

Json call_json(const ToolCall& call) {
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

}  // namespace

std::vector<Message> read_messages(Fields& fields) {
  std::vector<Message> messages;
  for (Fields& message : fields.objects("messages")) messages.push_back(read_message(message));
  if (messages.empty()) fields.refuse("messages", "must hold a message");
  return messages;
}

Json message_json(const Message& message) {
  const bool only_calls = message.content.empty() && !message.tool_calls.empty();
  Json json = {{"role", "assistant"}, {"content", only_calls ? Json() : Json(message.content)}};
  if (!message.reasoning.empty()) json["reasoning_content"] = message.reasoning;
  for (const ToolCall& call : message.tool_calls) json["tool_calls"].push_back(call_json(call));
  return json;
}

Json delta_json(const Message& piece, size_t earlier_calls) {
  Json json = Json::object();
  if (!piece.reasoning.empty()) json["reasoning_content"] = piece.reasoning;
  if (!piece.content.empty()) json["content"] = piece.content;
  for (const ToolCall& call : piece.tool_calls) {
    json["tool_calls"].emplace_back(call_json(call))["index"] = earlier_calls++;
  }
  return json;
}

}  // namespace kvgraft::server
