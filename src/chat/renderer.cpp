#include "chat/renderer.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/print.h"

namespace kvgraft::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::markup;
using jinja::Origin;
using jinja::Text;
using jinja::Value;

constexpr std::string_view kChatMl =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

Value plain(std::string_view bytes) { return Text(bytes, Origin::Caller); }

Value to_value(const Json& json) {
  if (json.is_string()) return plain(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return json.get<double>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_array()) {
    List list;
    for (const Json& item : json) list.push_back(to_value(item));
    return list;
  }
  if (json.is_object()) {
    Dict dict;
    for (const auto& [key, item] : json.items()) dict.set(plain(key), to_value(item));
    return dict;
  }
  return jinja::None();
}

Dict parse_variables(std::string_view text) {
  if (text.empty()) return {};
  const Json json = parse_json(text, "the template's variables");
  if (!json.is_object())
    fail(ErrorKind::InvalidInput, "the template's variables must be a JSON object");
  return to_value(json).as_dict();
}

Value to_value(const ToolCall& call, const Conventions& conventions) {
  // A client sends a call back even if its arguments were cut off, and the chat must go on.
  const Json parsed = try_parse_json(call.arguments).value_or(Json());
  const Value arguments = parsed.is_object() ? to_value(parsed) : Dict();
  Dict function;
  function.set(markup("name"), plain(call.name));
  function.set(markup("arguments"),
               conventions.arguments_as_text ? jinja::to_json_text(arguments, {}) : arguments);
  Dict result;
  result.set(markup("id"), plain(call.id));
  result.set(markup("type"), markup("function"));
  result.set(markup("function"), std::move(function));
  return result;
}

Value content_of(const Message& message, const List& calls, const Conventions& conventions) {
  Text text(message.content, Origin::Caller);
  if (!calls.empty() && !conventions.call_writer.empty()) {
    Dict variables;
    variables.set(markup("calls"), calls);
    if (!text.empty()) text.append("\n", Origin::Caller);
    text.append(jinja::interpret(jinja::parse(conventions.call_writer), variables, {}).text);
  }
  if (!calls.empty() && text.empty() && conventions.null_beside_calls) return jinja::None();
  if (!conventions.content_as_parts) return text;
  Dict part;
  part.set(markup("type"), markup("text"));
  part.set(markup("text"), std::move(text));
  return List({std::move(part)});
}

Value to_value(const Message& message, const Conventions& conventions) {
  const std::string& role = message.role;
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    fail(ErrorKind::InvalidInput, "a role is system, user, assistant or tool, not '{}'",
         excerpt(role));
  }
  Dict result;
  // Checked above, so it may count as markup: Phi builds its control tokens as '<|' + role + '|>'.
  result.set(markup("role"), markup(role));
  List calls;
  for (const ToolCall& call : message.tool_calls) calls.push_back(to_value(call, conventions));
  result.set(markup("content"), content_of(message, calls, conventions));
  const auto set_if_any = [&result](std::string_view key, const std::string& text) {
    if (!text.empty()) result.set(markup(key), plain(text));
  };
  if (conventions.always_has_reasoning && role == "assistant") {
    result.set(markup(conventions.reasoning_field), plain(""));
  }
  set_if_any(conventions.reasoning_field, message.reasoning);
  set_if_any("tool_call_id", message.tool_call_id);
  set_if_any("name", message.name);
  if (!calls.empty() && conventions.call_writer.empty())
    result.set(markup("tool_calls"), std::move(calls));
  return result;
}

Dict variables_of(const Conversation& conversation, const Conventions& conventions) {
  Dict variables = parse_variables(conversation.variables);
  List messages;
  for (const Message& message : conversation.messages)
    messages.push_back(to_value(message, conventions));
  variables.set(markup("messages"), std::move(messages));
  Value tools = conventions.always_has_tools ? Value(List()) : Value(jinja::None());
  if (!conversation.tools.empty()) tools = to_value(parse_json(conversation.tools, "`tools`"));
  variables.set(markup("tools"), std::move(tools));
  variables.set(markup("add_generation_prompt"), conversation.add_generation_prompt);
  return variables;
}

std::tm time_of(const Conversation& conversation) {
  const std::time_t now = conversation.now.value_or(std::time(nullptr));
  std::tm parts{};
  (conversation.now ? gmtime_r : localtime_r)(&now, &parts);
  return parts;
}

std::vector<Segment> segments_of(const Text& text) {
  std::vector<Segment> segments;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_markup = text.origin(i) == Origin::Template;
    if (segments.empty() || segments.back().markup != is_markup) {
      segments.push_back({i, i, is_markup});
    }
    ++segments.back().end;
  }
  return segments;
}

}  // namespace

void Rendering::append(std::string_view more, bool markup) {
  if (more.empty()) return;
  if (segments.empty() || segments.back().markup != markup)
    segments.push_back({text.size(), text.size(), markup});
  text += more;
  segments.back().end = text.size();
}

std::string_view Rendering::last_markup() const {
  if (segments.empty() || !segments.back().markup) return {};
  return std::string_view(text).substr(segments.back().begin);
}

struct Renderer::Impl {
  jinja::Block program;
  std::string bos_token;
  std::string eos_token;
};

Renderer::Renderer(std::string_view source, std::string bos_token, std::string eos_token) {
  try {
    impl_ = std::make_shared<Impl>(jinja::parse(source.empty() ? kChatMl : source),
                                   std::move(bos_token), std::move(eos_token));
  } catch (const Error& error) {
    fail(ErrorKind::InvalidInput, "cannot read the model's chat template: {}", error.what());
  }
}

Rendering Renderer::render(const Conversation& conversation, const Conventions& conventions) const {
  Dict variables = variables_of(conversation, conventions);
  variables.set(markup("bos_token"), markup(impl_->bos_token));
  variables.set(markup("eos_token"), markup(impl_->eos_token));
  jinja::Output output;
  try {
    output = jinja::interpret(impl_->program, variables, time_of(conversation));
  } catch (const Error& error) {
    fail(ErrorKind::InvalidInput, "the model's chat template refused the messages: {}",
         error.what());
  }

  Rendering rendering{std::string(output.text.bytes()), segments_of(output.text)};
  size_t last = rendering.text.starts_with(impl_->bos_token) ? impl_->bos_token.size() : 0;
  for (const size_t edge : output.turn_edges) {
    if (edge > last) rendering.turn_ends.push_back(last = edge);
  }
  return rendering;
}

}  // namespace kvgraft::chat
