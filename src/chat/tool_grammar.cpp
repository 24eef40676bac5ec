#include "chat/tool_grammar.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "chat/json_grammar.h"

namespace kvgraft::chat {
namespace {

std::string arguments_of(Gbnf& rules, const Json& function) {
  const auto schema = function.find("parameters");
  if (schema == function.end() || schema->is_null()) return literal("{}");
  try {
    return schema_expression(rules, *schema);
  } catch (const Error&) {
    if (is_strict(function)) throw;
    return "object";
  }
}

/// What stands between a call's markers.
std::string call_body(Gbnf& rules, ToolSyntax syntax, const Json& function) {
  const auto name = function.at("name").get<std::string>();
  if (syntax == ToolSyntax::Qwen || syntax == ToolSyntax::Llama3) {
    const char* key = syntax == ToolSyntax::Qwen ? "arguments" : "parameters";
    return fmt::format(R"({} {} "}}")",
                       literal(fmt::format(R"({{"name": {}, "{}": )", dump_json(name), key)),
                       arguments_of(rules, function));
  }
  if (is_strict(function)) {
    fail(ErrorKind::InvalidInput, "`strict` cannot be enforced in this model's tool calls");
  }
  return literal(syntax == ToolSyntax::Qwen35 ? "<function=" + name + ">" : "call:" + name + "{");
}

/// Any text in which `call` follows each `marker`, whose first character occurs in it only once.
std::string text_with_calls(Gbnf& rules, std::string_view marker, const std::string& call) {
  const size_t outside = rules.declare();
  const size_t begun = rules.declare();
  const std::string text = Gbnf::name(outside);
  const std::string restart = literal(marker.substr(0, 1)) + " " + Gbnf::name(begun);
  std::string next = call + " " + text;
  for (size_t i = marker.size() - 1; i > 0; --i) {
    next = rules.add(fmt::format(R"({} {} | {} | [^{}{}] {} | "")", literal(marker.substr(i, 1)),
                                 next, restart, marker[0], marker[i], text));
  }
  rules.define(begun, next);
  rules.define(outside, fmt::format(R"({} | [^{}] {} | "")", restart, marker[0], text));
  return text;
}

}  // namespace

bool is_strict(const Json& function) {
  return function.contains("strict") && function["strict"] == true;
}

std::string tool_grammar(ToolSyntax syntax, const Json& functions, bool required,
                         const Json& schema) {
  Gbnf rules;
  std::vector<std::string> bodies;
  for (const Json& function : functions) bodies.push_back(call_body(rules, syntax, function));
  const std::string body = rules.add(any_of(bodies));
  const auto finish = [&](const std::string& one_call, const std::string& free_text) {
    if (required) return rules.finish(one_call);
    return rules.finish(schema.is_null() ? free_text
                                         : any_of({one_call, schema_expression(rules, schema)}));
  };
  if (syntax == ToolSyntax::Llama3) {
    return finish(body, fmt::format(R"(ws {} | ws [^{{< \t\n] .*)", body));
  }
  const Markers markers = call_markers(syntax);
  // Where arguments are not JSON, the grammar sees to the name and the model to the rest.
  const std::string end = syntax == ToolSyntax::Qwen ? "ws " + literal(markers.close) : ".*";
  const std::string call =
      fmt::format("{} {} {}", syntax == ToolSyntax::Gemma4 ? "" : "ws", body, end);
  return finish(literal(markers.open) + " " + call, text_with_calls(rules, markers.open, call));
}

}  // namespace kvgraft::chat
