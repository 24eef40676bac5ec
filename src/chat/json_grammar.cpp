#include "chat/json_grammar.h"

#include <algorithm>
#include <array>
#include <cmath>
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

constexpr size_t kMaxBranches = 16384;
constexpr int64_t kLargest = (int64_t{1} << 53) - 1;  // That JSON carries exactly.
constexpr size_t kMaxCount = 1000;  // llama.cpp unrolls a repetition into that many rules.

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"type", "enum", "const", "anyOf", "oneOf", "$ref", "properties", "required",
     "additionalProperties", "items", "minItems", "maxItems", "minLength", "maxLength", "minimum",
     "maximum", "exclusiveMinimum", "exclusiveMaximum"});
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

/// Refuses any constraint beside `name` but those in `checked`, which the caller sees to.
void require_alone(const Json& schema, std::string_view name,
                   std::initializer_list<std::string_view> checked = {}) {
  for (const std::string_view other : kKeywords) {
    if (other == name || is_among(other, checked) || !schema.contains(other)) continue;
    refuse(other, fmt::format("cannot be enforced beside `{}`", name));
  }
}

/// An expression for a value that `schema` lists.
std::string constant(const Json& schema, const Json& value) {
  const auto types = schema.find("type");  // One name, or a list.
  if (types != schema.end() && !is_among(value.type_name(), *types) &&
      !(value.is_number_integer() && is_among("integer", *types))) {
    refuse("type", fmt::format("excludes the listed value {}", excerpt(dump_json(value))));
  }
  return literal(dump_json(value));
}

/// For a schema with no `type`: one that it constrains, since the other constraints then hold too.
/// Null if there is none.
Json implied_type(const Json& schema) {
  const auto has = [&](auto... names) { return (schema.contains(names) || ...); };
  if (has("properties", "required", "additionalProperties")) return "object";
  if (has("items", "minItems", "maxItems")) return "array";
  if (has("minLength", "maxLength")) return "string";
  if (has("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")) return "number";
  return nullptr;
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

/// Adds expressions for the whole numbers from `least` to `most`, which are not negative.
void add_span(std::vector<std::string>& choices, std::string_view sign, int64_t least, int64_t most,
              std::string_view fraction) {
  // Each round takes the widest run that is a prefix, a range of digits, and any further digits.
  while (least <= most) {
    int64_t unit = 1;
    int further = 0;
    for (; least > 0 && least % (10 * unit) == 0 && 10 * unit <= most - least + 1; ++further) {
      unit *= 10;
    }
    const int64_t prefix = least / unit / 10;
    const int64_t digit = least / unit % 10;
    const int64_t digits = std::min(10 - digit, (most - least + 1) / unit);
    choices.push_back(fmt::format(R"("{}{}" [{}-{}] [0-9]{{{}}}{})", sign,
                                  prefix > 0 ? std::to_string(prefix) : "", digit,
                                  digit + digits - 1, further, fraction));
    least += digits * unit;
  }
}

std::string numbers(const Json& schema, bool whole) {
  const auto bound = [&](const char* name) -> std::optional<int64_t> {
    if (!schema.contains(name)) return std::nullopt;
    const double value = schema[name].is_number() ? schema[name].get<double>() : NAN;
    if (value != std::floor(value) || (!whole && std::string_view(name).starts_with("exclusive"))) {
      refuse(name, "cannot be enforced");
    }
    return static_cast<int64_t>(std::clamp<double>(value, -kLargest, kLargest));
  };
  const int64_t least = std::max(bound("minimum").value_or(-kLargest),
                                 bound("exclusiveMinimum").value_or(-kLargest - 1) + 1);
  const int64_t most = std::min(bound("maximum").value_or(kLargest),
                                bound("exclusiveMaximum").value_or(kLargest + 1) - 1);
  if (least == -kLargest && most == kLargest) return whole ? "integer" : "number";
  if (least > most) refuse("maximum", "is under the minimum");

  std::vector<std::string> choices;
  add_span(choices, "", std::max<int64_t>(least, 0), most, "");
  add_span(choices, "-", std::max<int64_t>(-most, 1), -least, "");
  if (!whole) {
    add_span(choices, "", std::max<int64_t>(least, 0), most - 1, " fraction");
    add_span(choices, "-", std::max<int64_t>(-most, 0), -least - 1, " fraction");
  }
  return any_of(choices);
}

class Translator {
 public:
  Translator(Gbnf& rules, const Json& root) : rules_(rules), root_(root) {}

  std::string run() {
    std::string result = value(root_);
    // In a loop, since a chain of references is not bounded by the schema's depth.
    while (!pending_.empty()) {
      const auto [rule, target] = pending_.back();
      pending_.pop_back();
      count_branches(*target, 0);
      rules_.define(rule, value(*target));
    }
    return result;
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
    if (schema.contains("$ref")) {
      require_alone(schema, "$ref");
      return reference(schema["$ref"]);
    }
    if (schema.contains("const")) {
      require_alone(schema, "const",
                    {"type", "enum"});  // Some releases of Pydantic write all three.
      const Json* listed = keyword(schema, "enum", Json::value_t::array);
      if (listed != nullptr && std::count(listed->begin(), listed->end(), schema["const"]) == 0) {
        refuse("const", "is not in `enum`");
      }
      return constant(schema, schema["const"]);
    }
    if (schema.contains("enum")) {
      require_alone(schema, "enum", {"type"});
      return each(schema, "enum", [&](const Json& item) { return constant(schema, item); });
    }
    for (const char* union_name : {"anyOf", "oneOf"}) {
      if (!schema.contains(union_name)) continue;
      require_alone(schema, union_name);
      return each(schema, union_name, [this](const Json& item) { return value(item); });
    }
    if (!schema.contains("type")) {
      const Json type = implied_type(schema);
      return type.is_null() ? "value" : typed(schema, type);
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
    return rules_.add(any_of(choices));
  }

  std::string typed(const Json& schema, const Json& type) {
    if (type == "object") return object(schema);
    if (type == "array") return array(schema);
    if (type == "string") {
      return rules_.add(
          fmt::format(R"("\"" character{} "\"")", Count::of(schema, "Length").after(0)));
    }
    if (type == "integer" || type == "number")
      return rules_.add(numbers(schema, type == "integer"));
    if (type != "boolean" && type != "null") refuse("type", "is unknown");
    return type.get<std::string>();
  }

  std::string array(const Json& schema) {
    const Count count = Count::of(schema, "Items");
    if (count.most == 0) return literal("[]");
    const std::string item = schema.contains("items") ? value(schema["items"]) : "value";
    return rules_.add(fmt::format(R"("[" ws ({0} ("," ws {0}){1} ws){2} "]")", item, count.after(1),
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
    return rules_.add(fmt::format(R"("{{" ws ({0} ("," ws {0})* ws)? "}}")",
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
      const std::string first = fmt::format("{} {}", member, rest);
      opening = rules_.add(is_optional ? any_of({first, opening}) : first);
      rest = rules_.add(fmt::format(R"(("," ws {}){} {})", member, is_optional ? "?" : "", rest));
    }
    return rules_.add(fmt::format(R"("{{" ws {} "}}")", opening));
  }

  const Json& resolve(const Json& pointer) const {
    try {
      const auto text = pointer.get<std::string>();
      if (text.starts_with('#')) return root_.at(Json::json_pointer(text.substr(1)));
    } catch (const Json::exception& error) {
      refuse("$ref", fmt::format("leads nowhere: {}", excerpt(error.what())));
    }
    refuse("$ref", "must point into the schema itself");
  }

  // llama.cpp walks each path through unions and references, and those can be exponentially many.
  void count_branches(const Json& schema, size_t depth) {
    if (depth > kMaxJsonDepth || ++branches_ > kMaxBranches) {
      refuse("$ref", "leads in a circle, or to too many alternatives");
    }
    if (schema.contains("$ref")) return count_branches(resolve(schema["$ref"]), depth + 1);
    for (const char* union_name : {"anyOf", "oneOf"}) {
      if (!schema.contains(union_name)) continue;
      for (const Json& item : schema[union_name]) count_branches(item, depth + 1);
    }
  }

  std::string reference(const Json& pointer) {
    const Json* target = &resolve(pointer);
    if (!references_.contains(target)) {
      pending_.emplace_back(references_[target] = rules_.declare(), target);
    }
    return Gbnf::name(references_[target]);
  }

  Gbnf& rules_;
  const Json& root_;
  size_t branches_ = 0;
  std::map<const Json*, size_t> references_;
  std::vector<std::pair<size_t, const Json*>> pending_;
};

}  // namespace

std::string schema_expression(Gbnf& rules, const Json& schema) {
  return Translator(rules, schema).run();
}

std::string json_grammar(const Json& schema) {
  Gbnf rules;
  return rules.finish(schema_expression(rules, schema));
}

}  // namespace kvgraft::chat
