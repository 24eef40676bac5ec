#include "chat/chat_template.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "chat/jinja/interpreter.h"
#include "chat/reply_parser.h"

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

Dict parse_object(std::string_view text, std::string_view what) {
  if (text.empty()) return {};
  const Json json = parse_json(text, what);
  if (!json.is_object()) fail(ErrorKind::InvalidInput, "{} must be a JSON object", what);
  return to_value(json).as_dict();
}

Value to_value(const ToolCall& call) {
  Dict function;
  function.set(markup("name"), plain(call.name));
  function.set(markup("arguments"), parse_object(call.arguments, "a tool call's `arguments`"));
  Dict result;
  result.set(markup("id"), plain(call.id));
  result.set(markup("type"), markup("function"));
  result.set(markup("function"), std::move(function));
  return result;
}

Value to_value(const Message& message) {
  const std::string& role = message.role;
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    fail(ErrorKind::InvalidInput, "a role is system, user, assistant or tool, not '{}'",
         excerpt(role));
  }
  Dict result;
  // Checked above, so it may count as markup: Phi builds its control tokens as '<|' + role + '|>'.
  result.set(markup("role"), markup(role));
  result.set(markup("content"), plain(message.content));
  const auto set_if_any = [&result](std::string_view key, const std::string& text) {
    if (!text.empty()) result.set(markup(key), plain(text));
  };
  set_if_any("reasoning_content", message.reasoning);
  set_if_any("tool_call_id", message.tool_call_id);
  set_if_any("name", message.name);
  List calls;
  for (const ToolCall& call : message.tool_calls) calls.push_back(to_value(call));
  if (!calls.empty()) result.set(markup("tool_calls"), std::move(calls));
  return result;
}

Dict variables_of(const Conversation& conversation) {
  Dict variables = parse_object(conversation.variables, "the template's variables");
  List messages;
  for (const Message& message : conversation.messages) messages.push_back(to_value(message));
  variables.set(markup("messages"), std::move(messages));
  variables.set(markup("tools"), conversation.tools.empty()
                                     ? Value(jinja::None())
                                     : to_value(parse_json(conversation.tools, "`tools`")));
  variables.set(markup("add_generation_prompt"), conversation.add_generation_prompt);
  return variables;
}

std::tm time_of(const Conversation& conversation) {
  const std::time_t now = conversation.now.value_or(std::time(nullptr));
  std::tm parts{};
  (conversation.now ? gmtime_r : localtime_r)(&now, &parts);
  return parts;
}

/// Some templates open the reasoning whatever they are told, and an answer must not stand in it.
void begin_answer(Text& prompt, std::string_view opening, const Markers& reasoning) {
  if (!reasoning.open.empty() && trim(prompt.bytes()).ends_with(reasoning.open)) {
    prompt.append(fmt::format("\n{}\n\n", reasoning.close), Origin::Template);
  }
  prompt.append(opening, Origin::Caller);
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

struct ChatTemplate::Impl {
  jinja::Block program;
  std::string bos_token;
  std::string eos_token;
  Markers reasoning;
};

ChatTemplate::ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token) {
  try {
    impl_ = std::make_shared<Impl>(jinja::parse(source.empty() ? kChatMl : source),
                                   std::move(bos_token), std::move(eos_token),
                                   ReplyFormat::of_template(source).reasoning);
  } catch (const Error& error) {
    fail(ErrorKind::InvalidInput, "cannot read the model's chat template: {}", error.what());
  }
}

Rendering ChatTemplate::render(const Conversation& conversation) const {
  Dict variables = variables_of(conversation);
  variables.set(markup("bos_token"), markup(impl_->bos_token));
  variables.set(markup("eos_token"), markup(impl_->eos_token));
  jinja::Output output;
  try {
    output = jinja::interpret(impl_->program, variables, time_of(conversation));
  } catch (const Error& error) {
    fail(ErrorKind::InvalidInput, "the model's chat template refused the messages: {}",
         error.what());
  }
  if (!conversation.opening.empty()) {
    begin_answer(output.text, conversation.opening, impl_->reasoning);
  }

  Rendering rendering{std::string(output.text.bytes()), segments_of(output.text)};
  size_t last = rendering.text.starts_with(impl_->bos_token) ? impl_->bos_token.size() : 0;
  for (const size_t edge : output.turn_edges) {
    if (edge > last) rendering.turn_ends.push_back(last = edge);
  }
  return rendering;
}

}  // namespace kvgraft::chat
