#include "server/anthropic/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "server/settings.h"
#include "server/typed_tools.h"

namespace kvgraft::server {
namespace {

/// Reads `system` and `messages`. Clients note all sorts of things on blocks, so other fields pass.
class HistoryReader {
 public:
  explicit HistoryReader(Fields& fields) {
    std::string system = text_of(fields, "system", true);
    const bool is_claude_code = remove_billing_line(system);
    if (!system.empty()) messages.push_back({"system", system});
    std::vector<Fields> given = fields.objects("messages");
    if (given.empty()) fields.refuse("messages", "must hold a message");
    const Fields* newest = newest_of(given);
    for (Fields& message : given) read_message(message, &message == newest);
    // It also puts a long note on its setting after the task, where no two conversations share it.
    const auto first_reply = std::ranges::find(messages, "assistant", &Message::role);
    const auto is_system = [](const Message& message) { return message.role == "system"; };
    if (is_claude_code) std::stable_partition(messages.begin(), first_reply, is_system);
  }

  std::vector<Message> messages;
  std::vector<std::string> referenced_tools;  ///< In the order in which they were found.

 private:
  /// Claude Code opens its prompt with a line that differs for each conversation, and would leave
  /// no prefix to share.
  static bool remove_billing_line(std::string& text) {
    if (!text.starts_with("x-anthropic-billing-header")) return false;
    text.erase(0, text.find_first_not_of('\n', text.find('\n')));
    return true;
  }

  static bool has_blocks(Fields& fields, std::string_view name) {
    const Json* value = fields.any(name);
    return value != nullptr && value->is_array();
  }

  std::string text_of(Fields& fields, std::string_view name, bool is_new) {
    if (!has_blocks(fields, name)) return fields.string(name).value_or("");
    std::string text;
    for (Fields& block : fields.objects(name)) add_part(text, block_text(block, is_new));
    return text;
  }

  std::string block_text(Fields& block, bool is_new) {
    const std::string type = block.required_string("type");
    if (type == "text") return block.required_string("text");
    if (type == "tool_reference") {
      return fmt::format("The tool {} is now available.",
                         referenced_tools.emplace_back(block.required_string("tool_name")));
    }
    if (type == "document" && block.nested("source").string("type") == "text") {
      return block.nested("source").required_string("data");
    }
    return stand_in(block, "type", is_new);
  }

  void read_message(Fields& fields, bool is_new) {
    fields.required_string("role");
    Message message{.role = fields.one_of("role", {"user", "assistant", "system"})};
    if (!has_blocks(fields, "content")) {
      message.content = fields.required_string("content");
      return messages.push_back(std::move(message));
    }
    bool has_results = false;
    for (Fields& block : fields.objects("content")) {
      const std::string type = block.required_string("type");
      if (type == "thinking") {
        add_part(message.reasoning, block.required_string("thinking"));
      } else if (type == "tool_use") {
        message.tool_calls.push_back({block.required_string("id"), block.required_string("name"),
                                      dump_json(block.nested("input").json())});
      } else if (type == "tool_result") {
        has_results = true;
        const std::string verdict = block.flag("is_error").value_or(false) ? "Error: " : "";
        messages.push_back({.role = "tool",
                            .content = verdict + text_of(block, "content", false),
                            .tool_call_id = block.required_string("tool_use_id")});
      } else if (type != "redacted_thinking") {
        add_part(message.content, block_text(block, is_new));
      }
    }
    if (!has_results || !message.content.empty()) messages.push_back(std::move(message));
  }
};

/// Null for a tool that only Anthropic's servers can run.
Json read_anthropic_tool(Fields& tool) {
  if (const std::string type = tool.string("type").value_or("custom"); type != "custom") {
    const Json* known = anthropic_tool(type);
    if (known == nullptr) return nullptr;
    return function_tool(tool.required_string("name"), known->at("description").get<std::string>(),
                         known->at("parameters"), tool.flag("strict").value_or(false));
  }
  const std::string name = tool.required_string("name");
  if (tool.object("input_schema") == nullptr) tool.refuse("input_schema", "is required");
  return function_tool(name, tool.string("description").value_or(""), *tool.object("input_schema"),
                       tool.flag("strict").value_or(false));
}

/// A deferred tool joins the others once a result has referred to it, or at once if Anthropic's
/// servers were to search for it.
Json read_anthropic_tools(Fields& fields, const std::vector<std::string>& referenced) {
  Json tools = Json::array();
  Json deferred = Json::object();
  std::vector<Fields> given = fields.objects("tools");
  const bool can_defer = std::ranges::none_of(given, [](Fields& tool) {
    return tool.string("type").value_or("").starts_with("tool_search_tool");
  });
  std::vector<Fields> foreign;
  for (Fields& tool : given) {
    Json function = read_anthropic_tool(tool);
    if (function.is_null()) {
      foreign.push_back(tool);
    } else if (tool.flag("defer_loading").value_or(false) && can_defer) {
      deferred[tool.required_string("name")] = std::move(function);
    } else {
      tools.push_back(std::move(function));
    }
  }
  leave_out(foreign, foreign.size() < given.size());
  for (const std::string& name : referenced) {
    if (deferred.contains(name)) tools.push_back(deferred[name]);
    deferred.erase(name);
  }
  return tools;
}

}  // namespace

ChatRequest read_anthropic_request(Fields& fields) {
  HistoryReader history(fields);
  ChatRequest request;
  request.conversation = {
      .messages = std::move(history.messages),
      .tools = dump_json(read_anthropic_tools(fields, history.referenced_tools)),
      .variables = dump_json(fields.nested("chat_template_kwargs").json())};
  continue_last_answer(request.conversation);

  Fields choice = fields.nested("tool_choice");
  const std::string type = choice.one_of("type", {"auto", "any", "tool", "none"});
  if (type != "auto")
    request.tool_choice = type == "none" ? ToolChoice::None : ToolChoice::Required;
  if (type == "tool") request.tool_name = choice.required_string("name");
  request.parallel_calls = !choice.flag("disable_parallel_tool_use").value_or(false);

  request.reason =
      fields.nested("thinking").one_of("type", {"disabled", "enabled", "adaptive"}) != "disabled";
  Fields output = fields.nested("output_config");
  request.reasoning_effort = output.string("effort").value_or("");
  for (Fields format : {output.nested("format"), fields.nested("output_format")}) {
    format.one_of("type", {"json_schema"});
    if (const Json* schema = format.object("schema")) request.schema = dump_json(*schema);
  }

  // We cache every prefix by ourselves, and edit no context: a client compacts when it is full.
  fields.ignore({"metadata", "service_tier", "speed", "inference_geo", "cache_control",
                 "context_management", "betas", "anthropic_version"});
  fields.require_neutral({{"mcp_servers", Json::array()}});
  return request;
}

}  // namespace kvgraft::server
