#include "chat/tool_syntax.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace kvgraft::chat {
namespace {

constexpr std::string_view kGemmaQuote = "<|\"|>";

[[noreturn]] void malformed() { fail(ErrorKind::InvalidInput, "malformed tool call"); }

/// Consumes `prefix` and any white space before it, if it comes next.
bool accept(std::string_view& rest, std::string_view prefix) {
  const std::string_view trimmed = trim(rest);
  if (!trimmed.starts_with(prefix)) return false;
  rest = trimmed.substr(prefix.size());
  return true;
}

/// Consumes up to and including `end`, and returns what came before it.
std::string_view take_until(std::string_view& rest, std::string_view end) {
  const size_t at = rest.find(end);
  if (at == std::string_view::npos) malformed();
  const std::string_view taken = rest.substr(0, at);
  rest.remove_prefix(at + end.size());
  return taken;
}

/// A value written without quotes: JSON if it reads as such, else a string.
Json bare_value(std::string_view text) {
  if (text == "True" || text == "False") return text == "True";
  if (text == "None") return nullptr;
  return try_parse_json(text).value_or(Json(text));
}

ToolCall make_call(std::string_view name, const Json& arguments) {
  if (name.empty() || !arguments.is_object()) malformed();
  return {.name = std::string(name), .arguments = dump_json(arguments)};
}

ToolCall parse_json_call(std::string_view body, bool needs_arguments) {
  Json call = parse_json(body, "a tool call");
  if (!call.is_object() || !call["name"].is_string()) malformed();
  Json arguments = call.value("arguments", call.value("parameters", Json()));
  if (arguments.is_string()) arguments = bare_value(arguments.get<std::string>());
  if (arguments.is_null() && !needs_arguments) arguments = Json::object();
  return make_call(call["name"].get<std::string>(), arguments);
}

const Json& member(const Json& json, std::string_view key) {
  static const Json kAbsent;
  const auto found = json.find(key);
  return found == json.end() ? kAbsent : *found;
}

/// What a `$ref` within `root` points to, or null.
const Json* referent(const Json& root, const Json& reference) {
  try {
    return &root.at(Json::json_pointer(reference.get<std::string>().erase(0, 1)));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

/// Whether a parameter's schema, or any that it lists or refers to, names `type` or lists a value
/// of it.
bool admits(const Json& parameters, std::string_view name, std::string_view type) {
  const auto is_of_type = [&](const Json& value) { return value.type_name() == type; };
  std::vector<const Json*> pending = {&member(member(parameters, "properties"), name)};
  std::set<const Json*> seen;
  while (!pending.empty()) {
    const Json* schema = pending.back();
    pending.pop_back();
    if (schema == nullptr || !seen.insert(schema).second) continue;
    const Json& types = member(*schema, "type");  // One name, or a list.
    const Json& values = member(*schema, "enum");
    if (std::find(types.begin(), types.end(), type) != types.end() ||
        std::any_of(values.begin(), values.end(), is_of_type) ||
        (schema->contains("const") && is_of_type(schema->at("const")))) {
      return true;
    }
    if (schema->contains("$ref")) pending.push_back(referent(parameters, schema->at("$ref")));
    for (const char* list : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& item : member(*schema, list)) pending.push_back(&item);
    }
  }
  return false;
}

/// An argument with no quotes to tell 90210 from "90210". Its tool's schema does.
Json xml_value(std::string_view text, const Json& tools, std::string_view name,
               std::string_view parameter) {
  Json value = bare_value(text);
  for (const Json& tool : tools) {
    const Json& function = member(tool, "function");
    if (member(function, "name") != name) continue;
    const Json& parameters = member(function, "parameters");
    if (value.is_null() && admits(parameters, parameter, "null")) return value;
    return admits(parameters, parameter, "string") ? Json(text) : value;
  }
  return value;
}

ToolCall parse_xml_call(std::string_view rest, const Json& tools) {
  const std::string_view name = take_until(rest, ">");
  Json arguments = Json::object();
  while (accept(rest, "<parameter=")) {
    const std::string_view key = take_until(rest, ">");
    std::string_view value = take_until(rest, "</parameter>");
    if (value.starts_with('\n')) value.remove_prefix(1);
    if (value.ends_with('\n')) value.remove_suffix(1);
    arguments[key] = xml_value(value, tools, name, key);
  }
  if (trim(rest) != "</function>") malformed();
  return make_call(name, arguments);
}

Json gemma_value(std::string_view& rest, size_t depth);

/// Reads an object whose opening brace has been consumed.
Json gemma_object(std::string_view& rest, size_t depth) {
  Json object = Json::object();
  while (!accept(rest, "}")) {
    const bool quoted = accept(rest, kGemmaQuote);
    const std::string_view key =
        quoted ? take_until(rest, kGemmaQuote) : trim(take_until(rest, ":"));
    if (quoted && !accept(rest, ":")) malformed();
    object[key] = gemma_value(rest, depth + 1);
    accept(rest, ",");
  }
  return object;
}

Json gemma_value(std::string_view& rest, size_t depth) {
  if (depth >= kMaxJsonDepth) malformed();
  if (accept(rest, kGemmaQuote)) return take_until(rest, kGemmaQuote);
  if (accept(rest, "{")) return gemma_object(rest, depth);
  if (accept(rest, "[")) {
    Json array = Json::array();
    while (!accept(rest, "]")) {
      array.push_back(gemma_value(rest, depth + 1));
      accept(rest, ",");
    }
    return array;
  }
  const std::string_view word = rest.substr(0, rest.find_first_of(",]}"));
  if (trim(word).empty()) malformed();
  rest.remove_prefix(word.size());
  return bare_value(trim(word));
}

ToolCall parse_gemma_call(std::string_view rest) {
  if (!accept(rest, "call:")) malformed();
  const std::string_view name = trim(take_until(rest, "{"));
  const Json arguments = gemma_object(rest, 0);
  if (!trim(rest).empty()) malformed();
  return make_call(name, arguments);
}

}  // namespace

std::optional<ToolCall> parse_tool_call(ToolSyntax syntax, std::string_view body,
                                        const Json& tools) {
  try {
    if (syntax == ToolSyntax::Gemma4) return parse_gemma_call(body);
    if (accept(body, "<function=")) return parse_xml_call(body, tools);
    // Llama 3 has no marker, so an object that merely has a "name" is an answer, not a call.
    return parse_json_call(body, /*needs_arguments=*/syntax == ToolSyntax::Llama3);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace kvgraft::chat
