#include "server/openai/messages.h"

#include "base/json.h"
#include "server/settings.h"

namespace kvgraft::server {
namespace {

std::string read_content(Fields& message, bool is_new) {
  const Json* content = message.any("content");
  if (content == nullptr || !content->is_array()) return message.string("content").value_or("");
  std::string text;
  for (Fields& part : message.objects("content")) {
    const std::string type = part.required_string("type");
    const bool is_text = type == "text" || type == "refusal";
    add_part(text, is_text ? part.required_string(type) : stand_in(part, "type", is_new));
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
Message read_message(Fields& fields, bool is_newest) {
  fields.required_string("role");
  const std::string role =
      fields.one_of("role", {"system", "developer", "user", "assistant", "tool"});
  const bool is_new = is_newest && role != "tool";
  Message message{.role = role == "developer" ? "system" : role,
                  .content = read_content(fields, is_new),
                  .reasoning = fields.string("reasoning_content").value_or(""),
                  .tool_call_id = fields.string("tool_call_id").value_or(""),
                  .name = fields.string("name").value_or("")};
  if (role != "assistant" && fields.any("content") == nullptr) {
    fields.refuse("content", "is required");
  }
  for (Fields& call : fields.objects("tool_calls")) message.tool_calls.push_back(read_call(call));
  const auto has = [&](const char* name) {
    return fields.any(name) != nullptr && !fields.any(name)->empty();
  };
  for (const char* media : {"audio", "images"}) {
    if (has(media)) add_part(message.content, stand_in(fields, media, is_new));
  }
  if (has("function_call")) fields.refuse("function_call", "is not supported");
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
  std::vector<Fields> given = fields.objects("messages");
  const Fields* newest = newest_of(given);
  messages.reserve(given.size());
  for (Fields& message : given) messages.push_back(read_message(message, &message == newest));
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
