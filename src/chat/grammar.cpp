#include "chat/grammar.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace kvgraft::chat {
namespace {

constexpr size_t kMaxRules = 4096;
constexpr size_t kMaxCount = 1000;  // llama.cpp unrolls a repetition into that many rules.

// White space and digits are bounded, so that a model cannot stall in them.
constexpr std::string_view kJsonRules = R"(
ws ::= | " " | "\n" [ \t]{0,20}
character ::= [^"\\\x7F\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})
string ::= "\"" character* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,15})
number ::= integer ("." [0-9]{1,16})? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
value ::= object | array | string | number | boolean | null
array ::= "[" ws (value ("," ws value)* ws)? "]"
object ::= "{" ws (string ":" ws value ("," ws string ":" ws value)* ws)? "}"
)";

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"type", "enum", "const", "anyOf", "oneOf", "$ref", "properties", "required",
     "additionalProperties", "items", "minItems", "maxItems", "minLength", "maxLength"});
constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"title", "description", "default", "examples", "format", "deprecated", "readOnly", "writeOnly",
     "discriminator", "$schema", "$id", "$comment", "$defs", "definitions"});

bool is_among(std::string_view word, const auto& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

[[noreturn]] void refuse(std::string_view keyword, std::string_view problem) {
  fail(ErrorKind::InvalidInput, "the JSON schema's `{}` {}", excerpt(keyword), problem);
}

/// Null if absent.
const Json* keyword(const Json& schema, std::string_view name, Json::value_t type) {
  const auto found = schema.find(name);
  if (found == schema.end()) return nullptr;
  if (found->type() != type) refuse(name, "has the wrong type");
  return &*found;
}

// GBNF's escapes include those that JSON needs for quotes, backslashes and line ends.
std::string literal(std::string_view text) { return dump_json(text); }

std::string any_of(const std::vector<std::string>& choices) {
  return fmt::format("({})", fmt::join(choices, " | "));
}

/// From `least` to `most` of something, by the keywords "minWHAT" and "maxWHAT".
struct Count {
  size_t least = 0;
  std::optional<size_t> most;

  static Count of(const Json& schema, const std::string& what) {
    const auto read = [&](const std::string& name) -> std::optional<size_t> {
      const Json* value = keyword(schema, name, Json::value_t::number_unsigned);
      if (value == nullptr) return std::nullopt;
      if (value->get<size_t>() > kMaxCount) refuse(name, fmt::format("is over {}", kMaxCount));
      return value->get<size_t>();
    };
    const Count count{read("min" + what).value_or(0), read("max" + what)};
    if (count.most && *count.most < count.least) refuse("max" + what, "is under the minimum");
    return count;
  }

  /// As a repetition, once `taken` of them have been written.
  std::string after(size_t taken) const {
    return fmt::format("{{{},{}}}", least - std::min(least, taken),
                       most ? std::to_string(*most - taken) : "");
  }
};

class Builder {
 public:
  /// An expression for the JSON that fits `schema`, which must outlive this object.
  std::string document(const Json& schema) {
    root_ = &schema;
    references_.clear();
    pending_.clear();
    std::string result = value(schema);
    // In a loop, since a chain of references is not bounded by the schema's depth.
    while (!pending_.empty()) {
      const auto [rule, target] = pending_.back();
      pending_.pop_back();
      define(rule, value(*target));
    }
    return result;
  }

  /// A new rule, which matches nothing but the empty text until it is defined.
  size_t declare() {
    if (rules_.size() == kMaxRules) fail(ErrorKind::InvalidInput, "the JSON schema is too large");
    rules_.emplace_back(R"("")");
    return rules_.size() - 1;
  }
  void define(size_t rule, std::string body) { rules_[rule] = std::move(body); }
  static std::string name(size_t rule) { return fmt::format("r{}", rule); }

  std::string add(std::string body) {
    const size_t rule = declare();
    define(rule, std::move(body));
    return name(rule);
  }

  std::string finish(std::string_view root) const {
    std::string text = fmt::format("root ::= {}{}", root, kJsonRules);
    for (size_t i = 0; i < rules_.size(); ++i) {
      text += fmt::format("{} ::= {}\n", name(i), rules_[i]);
    }
    return text;
  }

 private:
  std::string value(const Json& schema) {
    if (schema == true) return "value";
    if (!schema.is_object()) fail(ErrorKind::InvalidInput, "a JSON schema must be an object");
    for (const auto& item : schema.items()) {
      if (!is_among(item.key(), kKeywords) && !is_among(item.key(), kAnnotations)) {
        refuse(item.key(), "cannot be enforced");
      }
    }
    if (const Json* target = keyword(schema, "$ref", Json::value_t::string)) {
      return reference(target->get<std::string>());
    }
    if (schema.contains("const")) return literal(dump_json(schema["const"]));
    if (schema.contains("enum")) {
      return each(schema, "enum", [](const Json& item) { return literal(dump_json(item)); });
    }
    for (const char* union_name : {"anyOf", "oneOf"}) {
      if (!schema.contains(union_name)) continue;
      if (schema.contains("properties")) refuse(union_name, "cannot stand beside `properties`");
      return each(schema, union_name, [this](const Json& item) { return value(item); });
    }
    if (!schema.contains("type")) {
      if (schema.contains("properties")) return object(schema);
      return schema.contains("items") ? array(schema) : "value";
    }
    if (!schema["type"].is_array()) return typed(schema, schema["type"]);
    return each(schema, "type", [&](const Json& type) { return typed(schema, type); });
  }

  std::string each(const Json& schema, std::string_view list,
                   const std::function<std::string(const Json&)>& translate) {
    std::vector<std::string> choices;
    for (const Json& item : *keyword(schema, list, Json::value_t::array)) {
      choices.push_back(translate(item));
    }
    if (choices.empty()) refuse(list, "is empty");
    if (choices.size() > kMaxCount) refuse(list, fmt::format("has over {} items", kMaxCount));
    return add(any_of(choices));
  }

  std::string typed(const Json& schema, const Json& type) {
    if (type == "object") return object(schema);
    if (type == "array") return array(schema);
    if (type == "string") {
      return add(fmt::format(R"("\"" character{} "\"")", Count::of(schema, "Length").after(0)));
    }
    if (type != "integer" && type != "number" && type != "boolean" && type != "null") {
      refuse("type", "is unknown");
    }
    return type.get<std::string>();
  }

  std::string array(const Json& schema) {
    const Count count = Count::of(schema, "Items");
    if (count.most == 0) return literal("[]");
    const std::string item = schema.contains("items") ? value(schema["items"]) : "value";
    return add(fmt::format(R"("[" ws ({0} ("," ws {0}){1} ws){2} "]")", item, count.after(1),
                           count.least == 0 ? "?" : ""));
  }

  std::string object(const Json& schema) {
    const Json* declared = keyword(schema, "properties", Json::value_t::object);
    const Json* required = keyword(schema, "required", Json::value_t::array);
    const Json* others =
        schema.contains("additionalProperties") ? &schema["additionalProperties"] : nullptr;
    const Json none = Json::array();
    const Json& names = required != nullptr ? *required : none;
    for (const Json& key : names) {
      if (!key.is_string() || declared == nullptr || !declared->contains(key.get<std::string>())) {
        refuse("required", "names something that is not in `properties`");
      }
    }
    if (declared != nullptr) return members(*declared, names);
    if (others == nullptr) return "object";
    if (*others == false) return literal("{}");
    return add(fmt::format(R"("{{" ws ({0} ("," ws {0})* ws)? "}}")",
                           R"(string ":" ws )" + value(*others)));
  }

  // Built from the last member back. `opening` may start the object; `rest` follows a member.
  std::string members(const Json& properties, const Json& required) {
    std::string opening = R"("")";
    std::string rest = "ws";
    for (auto it = properties.rbegin(); it != properties.rend(); ++it) {
      const bool is_optional = !is_among(it.key(), required);
      const std::string member =
          fmt::format(R"({} ":" ws {})", literal(dump_json(it.key())), value(it.value()));
      opening = add(fmt::format("{} {}{}", member, rest, is_optional ? " | " + opening : ""));
      rest = add(fmt::format(R"(("," ws {}){} {})", member, is_optional ? "?" : "", rest));
    }
    return add(fmt::format(R"("{{" ws {} "}}")", opening));
  }

  std::string reference(const std::string& pointer) {
    const Json* target = nullptr;
    try {
      if (pointer.starts_with('#')) target = &root_->at(Json::json_pointer(pointer.substr(1)));
    } catch (const Json::exception&) {
      target = nullptr;
    }
    if (target == nullptr) refuse("$ref", "must point into the schema itself");
    if (!references_.contains(target)) {
      pending_.emplace_back(references_[target] = declare(), target);
    }
    return name(references_[target]);
  }

  const Json* root_ = nullptr;
  std::vector<std::string> rules_;
  std::map<const Json*, size_t> references_;
  std::vector<std::pair<size_t, const Json*>> pending_;
};

std::string arguments_of(Builder& builder, const Json& function) {
  const auto schema = function.find("parameters");
  if (schema == function.end() || schema->is_null()) return literal("{}");
  try {
    return builder.document(*schema);
  } catch (const Error&) {
    if (is_strict(function)) throw;
    return "object";
  }
}

/// What stands between a call's markers.
std::string call_body(Builder& builder, ToolSyntax syntax, const Json& function) {
  const auto name = function.at("name").get<std::string>();
  if (syntax == ToolSyntax::Qwen || syntax == ToolSyntax::Llama3) {
    const char* key = syntax == ToolSyntax::Qwen ? "arguments" : "parameters";
    return fmt::format(R"({} {} "}}")",
                       literal(fmt::format(R"({{"name": {}, "{}": )", dump_json(name), key)),
                       arguments_of(builder, function));
  }
  if (is_strict(function)) {
    fail(ErrorKind::InvalidInput, "`strict` cannot be enforced in this model's tool calls");
  }
  return literal(syntax == ToolSyntax::Qwen35 ? "<function=" + name + ">" : "call:" + name + "{");
}

/// Any text in which `call` follows each `marker`, whose first character occurs in it only once.
std::string text_with_calls(Builder& builder, std::string_view marker, const std::string& call) {
  const size_t outside = builder.declare();
  const size_t begun = builder.declare();
  const std::string text = Builder::name(outside);
  const std::string restart = literal(marker.substr(0, 1)) + " " + Builder::name(begun);
  std::string next = call + " " + text;
  for (size_t i = marker.size() - 1; i > 0; --i) {
    next = builder.add(fmt::format(R"({} {} | {} | [^{}{}] {} | "")", literal(marker.substr(i, 1)),
                                   next, restart, marker[0], marker[i], text));
  }
  builder.define(begun, next);
  builder.define(outside, fmt::format(R"({} | [^{}] {} | "")", restart, marker[0], text));
  return text;
}

}  // namespace

bool is_strict(const Json& function) {
  return function.contains("strict") && function["strict"] == true;
}

std::string json_grammar(const Json& schema) {
  Builder builder;
  return builder.finish(builder.document(schema));
}

std::string tool_grammar(ToolSyntax syntax, const Json& functions, bool required) {
  Builder builder;
  std::vector<std::string> bodies;
  for (const Json& function : functions) bodies.push_back(call_body(builder, syntax, function));
  const std::string body = builder.add(any_of(bodies));
  if (syntax == ToolSyntax::Llama3) {
    return builder.finish(required ? body : fmt::format(R"(ws {} | ws [^{{< \t\n] .*)", body));
  }
  const Markers markers = call_markers(syntax);
  // Where arguments are not JSON, the grammar sees to the name and the model to the rest.
  const std::string end = syntax == ToolSyntax::Qwen ? "ws " + literal(markers.close) : ".*";
  const std::string call =
      fmt::format("{} {} {}", syntax == ToolSyntax::Gemma4 ? "" : "ws", body, end);
  return builder.finish(required ? literal(markers.open) + " " + call
                                 : text_with_calls(builder, markers.open, call));
}

}  // namespace kvgraft::chat
