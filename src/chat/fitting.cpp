#include "chat/fitting.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/json.h"
#include "kvgraft/error.h"

namespace kvgraft::chat {
namespace {

using Messages = std::vector<Message>;

constexpr std::string_view kHowToCall = R"(

To call one, write exactly this, once for each call, and then end your turn:
<tool_call>
{"name": "FUNCTION", "arguments": {"PARAMETER": "VALUE"}}
</tool_call>
Each result comes back within <tool_response> tags. If you need no function, just answer.)";

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

/// Joins each message to the one before it, if they have one role and `is_joined` says so of
/// either.
void join_neighbours(Messages& messages, const std::vector<bool>& is_joined) {
  Messages joined;
  for (size_t i = 0; i < messages.size(); ++i) {
    Message& message = messages[i];
    if (i == 0 || joined.back().role != message.role || !(is_joined[i - 1] || is_joined[i])) {
      joined.push_back(std::move(message));
      continue;
    }
    add_paragraph(joined.back().content, message.content);
    add_paragraph(joined.back().reasoning, message.reasoning);
    std::ranges::move(message.tool_calls, std::back_inserter(joined.back().tool_calls));
  }
  messages = std::move(joined);
}

void describe_tools(Conversation& conversation, const Abilities& abilities) {
  std::string text;
  if (!abilities.shows_tools) {
    text = "You may call these functions:";
    for (const Json& tool : parse_json(std::exchange(conversation.tools, {}), "`tools`")) {
      Json function = tool.contains("function") ? tool["function"] : tool;
      if (function.is_object()) function.erase("strict");
      text += "\n" + dump_json(function);
    }
  }
  if (!abilities.explains_calls) text += kHowToCall.substr(text.empty() ? 2 : 0);
  if (text.empty()) return;
  Messages& messages = conversation.messages;
  if (messages.empty() || messages[0].role != "system")
    messages.insert(messages.begin(), {.role = "system"});
  add_paragraph(messages[0].content, text);
}

/// Gives each result its call's name, and both an id of the kind that the template wants.
void link_results(Messages& messages, CallIds kind) {
  constexpr size_t kMistralIdLength = 9;
  std::map<std::string, ToolCall> calls;  // By their given ids.
  size_t count = 0;
  const auto fitted_id = [&](const std::string& id, const std::string& name) {
    if (kind == CallIds::Named) return fmt::format("functions.{}:{}", name, count++);
    if (kind == CallIds::Any || id.size() == kMistralIdLength) return id;
    return to_hex(sha256(bytes_of(id))).substr(0, kMistralIdLength);
  };
  for (Message& message : messages) {
    for (ToolCall& call : message.tool_calls) {
      ToolCall& fitted = calls[call.id] = {fitted_id(call.id, call.name), call.name};
      call.id = fitted.id;
    }
    if (message.role != "tool") continue;
    const auto call = calls.find(message.tool_call_id);
    if (call != calls.end() && message.name.empty()) message.name = call->second.name;
    message.tool_call_id =
        call != calls.end() ? call->second.id : fitted_id(message.tool_call_id, message.name);
  }
}

/// Makes a turn of each call, followed by its result.
void serialize_calls(Messages& messages) {
  for (size_t i = 0; i < messages.size(); ++i) {
    std::vector<ToolCall>& calls = messages[i].tool_calls;
    if (calls.size() < 2) continue;
    Message rest{.role = "assistant", .tool_calls = {calls.begin() + 1, calls.end()}};
    calls.resize(1);
    auto next = messages.begin() + i + 1;
    const auto results_end =
        std::find_if(next, messages.end(), [](const Message& m) { return m.role != "tool"; });
    const auto own = std::ranges::find(next, results_end, calls[0].id, &Message::tool_call_id);
    if (own != results_end) std::rotate(next, own, own + 1);
    messages.insert(next == results_end ? next : next + 1, std::move(rest));
  }
}

/// What the template has no role for is said by the user, in its place, so that the prompt before
/// it stays as it was.
void fit_roles(Messages& messages, const Abilities& abilities) {
  std::vector<bool> is_joined;
  bool is_leading = true;
  for (Message& message : messages) {
    is_leading = is_leading && message.role == "system";
    const bool is_unshown_system = message.role == "system" && !abilities.shows_later_system;
    const bool is_unshown_result = message.role == "tool" && !abilities.shows_results;
    is_joined.push_back(is_unshown_system || is_unshown_result);
    if (is_unshown_system && !(is_leading && abilities.shows_system)) message.role = "user";
    if (is_unshown_result) {
      message = {"user", fmt::format("<tool_response>\n{}\n</tool_response>", message.content)};
    }
  }
  join_neighbours(messages, is_joined);
}

void make_turns_alternate(Messages& messages) {
  std::vector<bool> is_joined;
  for (const Message& message : messages) is_joined.push_back(message.role != "tool");
  join_neighbours(messages, is_joined);
  const auto first =
      std::ranges::find_if(messages, [](const Message& m) { return m.role != "system"; });
  if (first == messages.end() || first->role != "user") messages.insert(first, {.role = "user"});
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].role == "user" && i > 0 && messages[i - 1].role == "tool") {
      messages.insert(messages.begin() + i, {.role = "assistant"});
    }
    Message& message = messages[i];
    if (message.content.empty() && message.tool_calls.empty()) message.content = " ";
    if (!message.content.empty() && !message.tool_calls.empty()) message.reasoning.clear();
  }
}

/// Templates that write a tool as a signature take these fields for granted.
void complete_schema(Json& schema) {
  if (!schema.is_object()) schema = Json::object();
  schema.emplace("description", "");
  if (schema.value("type", Json()).is_array()) schema["type"] = Json(schema["type"][0]);
  schema.emplace("type", schema.contains("properties") ? "object" : "string");
  if (schema["type"] == "array") complete_schema(schema["items"]);
  if (schema["type"] != "object") return;
  schema.emplace("properties", Json::object());
  schema.emplace("required", Json::array());
  complete_schema(schema["additionalProperties"]);
  for (Json& property : schema["properties"]) complete_schema(property);
}

std::string completed_tools(const std::string& text) {
  Json tools = parse_json(text, "`tools`");
  for (Json& tool : tools) {
    if (!tool.contains("function") || !tool["function"].is_object()) continue;
    Json& function = tool["function"];
    if (!function["description"].is_string()) function["description"] = "";
    if (!function["parameters"].is_object()) function["parameters"] = Json::object();
    function["parameters"]["type"] = "object";
    complete_schema(function["parameters"]);
    function["parameters"].erase("additionalProperties");
  }
  return dump_json(tools);
}

}  // namespace

Rendering render_fitted(const Renderer& renderer, Conversation fitted, const Abilities& abilities) {
  if (!fitted.tools.empty()) describe_tools(fitted, abilities);
  link_results(fitted.messages, abilities.call_ids);
  if (!abilities.shows_parallel_calls) serialize_calls(fitted.messages);
  fit_roles(fitted.messages, abilities);
  try {
    return renderer.render(fitted, abilities.conventions);
  } catch (const Error&) {
    Abilities fewest = abilities;
    fewest.shows_later_system = false;
    fewest.conventions.always_has_reasoning = true;
    fit_roles(fitted.messages, fewest);
    make_turns_alternate(fitted.messages);
    if (!fitted.tools.empty()) fitted.tools = completed_tools(fitted.tools);
    return renderer.render(fitted, fewest.conventions);
  }
}

}  // namespace kvgraft::chat
