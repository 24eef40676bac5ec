#include "server/openai/response_request.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "server/settings.h"
#include "server/typed_tools.h"

namespace kvgraft::server {
namespace {

std::string qualified(const std::string& name_space, const std::string& name) {
  if (name_space.empty()) return name;
  return name_space + (name_space.ends_with('_') ? "" : "__") + name;
}

std::string called_name(Fields& fields) {
  return qualified(fields.string("namespace").value_or(""), fields.required_string("name"));
}

/// A string, or a list of parts.
std::string text_in(Fields& fields, std::string_view name, bool is_new = false) {
  const Json* value = fields.any(name);
  if (value == nullptr || !value->is_array()) return fields.string(name).value_or("");
  std::string text;
  for (Fields& part : fields.objects(name)) {
    const std::string type = part.required_string("type");
    if (type == "refusal" || type.ends_with("text")) {
      add_part(text, part.required_string(type == "refusal" ? "refusal" : "text"));
    } else {
      add_part(text, stand_in(part, "type", is_new));
    }
  }
  return text;
}

class ResponseReader {
 public:
  ResponseRequest run(Fields& fields) {
    read_tools(fields, "");
    if (auto instructions = fields.string("instructions"); instructions && !instructions->empty()) {
      messages().push_back({"system", std::move(*instructions)});
    }
    const Json* input = fields.any("input");
    if (input == nullptr || input->empty()) fields.refuse("input", "must hold a text or a message");
    if (input->is_string()) {
      messages().push_back({"user", *input});
    } else {
      std::vector<Fields> items = fields.objects("input");
      const Fields* newest = newest_of(items);
      for (Fields& item : items) read_item(item, &item == newest);
    }
    leave_out(foreign_, !functions_.empty());
    request_.chat.conversation.tools = dump_json(functions_);
    return std::move(request_);
  }

 private:
  std::vector<Message>& messages() { return request_.chat.conversation.messages; }

  /// The items of one reply come one by one, and make one message.
  Message& reply() {
    if (messages().empty() || messages().back().role != "assistant")
      messages().push_back({.role = "assistant"});
    return messages().back();
  }

  void read_item(Fields& item, bool is_new) {
    const std::string type = item.string("type").value_or("message");
    if (type == "message") {
      item.required_string("role");
      const std::string role = item.one_of("role", {"system", "developer", "user", "assistant"});
      if (role == "assistant") return add_part(reply().content, text_in(item, "content"));
      messages().push_back({role == "user" ? role : "system", text_in(item, "content", is_new)});
    } else if (type == "reasoning") {
      const std::string text = text_in(item, "content");
      add_part(reply().reasoning, text.empty() ? text_in(item, "summary") : text);
    } else if (type == "function_call" || type == "custom_tool_call") {
      const bool is_custom = type == "custom_tool_call";
      std::string arguments =
          is_custom ? item.required_string("input") : item.string("arguments").value_or("");
      if (is_custom) arguments = dump_json({{"input", arguments}});
      reply().tool_calls.push_back({item.required_string("call_id"), called_name(item), arguments});
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      messages().push_back({.role = "tool",
                            .content = text_in(item, "output"),
                            .tool_call_id = item.required_string("call_id")});
    } else if (type == "additional_tools") {
      read_tools(item, "");
    } else if (type == "item_reference") {
      item.refuse("type",
                  "refers to an earlier item, and none is kept; in the AI SDK, set "
                  "providerOptions: {openai: {store: false}}");
    } else if (type != "web_search_call") {
      read_typed_call(item, type);
    }
  }

  /// An item such as `shell_call` or `shell_call_output`.
  void read_typed_call(Fields& item, const std::string& type) {
    const std::string name = type.substr(0, type.rfind("_call"));
    const Json* tool = openai_tool(name);
    if (tool == nullptr) {
      item.refuse("type",
                  "is not supported: send messages, reasoning, calls and their outputs whole");
    }
    // The output of `local_shell` has its call's id in `id`.
    const std::string id = item.required_string(item.any("call_id") != nullptr ? "call_id" : "id");
    if (type.ends_with("_call")) {
      const Fields arguments = item.nested(tool->at("holder").get<std::string>());
      return reply().tool_calls.push_back({id, name, dump_json(arguments.json())});
    }
    std::string text = item.string("status") == "failed" ? "Error: " : "";
    const Json* output = item.any("output");
    text += output != nullptr && output->is_array() ? dump_json(*output)
                                                    : item.string("output").value_or("");
    messages().push_back({.role = "tool", .content = text, .tool_call_id = id});
  }

  void read_typed_tool(Fields& tool, const std::string& type) {
    const Json* known = openai_tool(type);
    if (known == nullptr || tool.nested("environment").string("type").value_or("local") != "local")
      return foreign_.push_back(tool);
    request_.tools[type] = {.name = type, .holder = known->at("holder")};
    functions_.push_back(function_tool(type, known->at("description").get<std::string>(),
                                       known->at("parameters"), true));
  }

  void read_tools(Fields& fields, const std::string& name_space) {
    for (Fields& tool : fields.objects("tools")) {
      const std::string type = tool.required_string("type");
      if (type == "namespace") {
        read_tools(tool, qualified(name_space, tool.required_string("name")));
      } else if (type == "function" || type == "custom") {
        read_named_tool(tool, {tool.required_string("name"), name_space, type == "custom"});
      } else {
        read_typed_tool(tool, type);
      }
    }
  }

  void read_named_tool(Fields& tool, const ClientTool& known) {
    const std::string name = qualified(known.name_space, known.name);
    request_.tools[name] = known;
    const std::string description = tool.string("description").value_or("");
    functions_.push_back(known.is_custom
                             ? function_tool(name, description, free_text_parameters(tool), false)
                             : function_tool(name, description, tool.nested("parameters").json(),
                                             tool.flag("strict").value_or(false)));
  }

  static Json free_text_parameters(Fields& tool) {
    const std::optional<std::string> grammar = tool.nested("format").string("definition");
    const Json input = {
        {"type", "string"},
        {"description", grammar ? "The tool's whole input, in this grammar:\n" + *grammar
                                : "The tool's whole input."}};
    return {{"type", "object"},
            {"properties", {{"input", input}}},
            {"required", Json::array({"input"})}};
  }

  ResponseRequest request_;
  Json functions_ = Json::array();
  std::vector<Fields> foreign_;  ///< The tools that only OpenAI's servers can run.
};

void read_response_tool_choice(Fields& fields, ChatRequest& chat) {
  chat.parallel_calls = fields.flag("parallel_tool_calls").value_or(true);
  if (const Json* given = fields.any("tool_choice"); given != nullptr && given->is_object()) {
    Fields choice = fields.nested("tool_choice");
    const std::string type = choice.one_of("type", {"function", "custom", "shell", "apply_patch"});
    chat.tool_name = openai_tool(type) != nullptr ? type : called_name(choice);
    chat.tool_choice = ToolChoice::Required;
  } else {
    chat.tool_choice = read_tool_choice(fields);
  }
}

}  // namespace

ResponseRequest read_response_request(Fields& fields) {
  for (const char* name : {"previous_response_id", "conversation"}) {
    if (fields.any(name) != nullptr)
      fields.refuse(name, "is not supported: nothing is kept, so send the whole `input`");
  }
  ResponseRequest request = ResponseReader().run(fields);
  ChatRequest& chat = request.chat;
  chat.conversation.variables = dump_json(fields.nested("chat_template_kwargs").json());
  read_response_tool_choice(fields, chat);
  if (const auto effort = fields.nested("reasoning").string("effort")) {
    chat.reason = effort != "none";
    chat.reasoning_effort = *effort;
  }
  Fields format = fields.nested("text").nested("format");
  const std::string type = format.one_of("type", {"text", "json_object", "json_schema"});
  if (type == "json_object") chat.schema = R"({"type": "object"})";
  if (type == "json_schema") {
    if (format.object("schema") == nullptr) format.refuse("schema", "is required");
    chat.schema = dump_json(*format.object("schema"));
  }
  fields.ignore({"include", "client_metadata", "stream_options", "max_tool_calls", "truncation",
                 "context_management"});
  fields.require_neutral({{"background", false}, {"top_logprobs", 0}});
  return request;
}

}  // namespace kvgraft::server
