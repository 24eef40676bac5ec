#include "chat/schema.h"

#include <unicode/regex.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace kvgraft::chat {
namespace {

// References and unions multiply, so each part of the schema is paid for as often as it is copied.
constexpr size_t kMaxExpansionBytes = size_t{64} << 20;
constexpr size_t kMaxCopiedBytes = size_t{2} << 30;
constexpr size_t kBytesPerBranch = 4096;
constexpr size_t kMaxEnumValues = 32768;  // A grammar follows all of them at once.
constexpr int kRegexTimeLimit = 200;      // In ICU's steps, of about a millisecond.

/// Holds the constraints that could not be merged into a flat schema, for `violation` to check.
constexpr const char* kAlso = "$also";

enum class Shape { Count, Number, String, Array, Object, Any, Unsupported };

/// What a keyword's value must be, and the type of value that it constrains.
struct Keyword {
  std::string_view name;
  Shape shape;
  std::string_view type;
};

// As JSON Schema asks, any other keyword is an annotation.
constexpr auto kKeywords = std::to_array<Keyword>({
    {"type", Shape::Any},
    {"enum", Shape::Array},
    {"properties", Shape::Object, "object"},
    {"required", Shape::Array, "object"},
    {"additionalProperties", Shape::Any, "object"},
    {"patternProperties", Shape::Object, "object"},
    {"propertyNames", Shape::Any, "object"},
    {"minProperties", Shape::Count, "object"},
    {"maxProperties", Shape::Count, "object"},
    {"items", Shape::Any, "array"},
    {"prefixItems", Shape::Array, "array"},
    {"uniqueItems", Shape::Any, "array"},
    {"minItems", Shape::Count, "array"},
    {"maxItems", Shape::Count, "array"},
    {"pattern", Shape::String, "string"},
    {"format", Shape::String},
    {"minLength", Shape::Count, "string"},
    {"maxLength", Shape::Count, "string"},
    {"minimum", Shape::Number, "number"},
    {"maximum", Shape::Number, "number"},
    {"exclusiveMinimum", Shape::Number, "number"},
    {"exclusiveMaximum", Shape::Number, "number"},
    {"multipleOf", Shape::Number, "number"},
    {"not", Shape::Unsupported},
    {"if", Shape::Unsupported},
    {"contains", Shape::Unsupported},
    {"dependencies", Shape::Unsupported},
    {"dependentRequired", Shape::Unsupported},
    {"dependentSchemas", Shape::Unsupported},
    {"$dynamicRef", Shape::Unsupported},
});

const Json kAnything = true;
const Json kAllTypes = {"object", "array", "string", "number", "boolean", "null"};

bool has_shape(const Json& value, Shape shape) {
  return shape == Shape::Any ||
         (shape == Shape::Count && value.is_number() && value >= 0 && value < 1e18) ||
         (shape == Shape::Number && value.is_number()) ||
         (shape == Shape::String && value.is_string()) ||
         (shape == Shape::Array && value.is_array()) ||
         (shape == Shape::Object && value.is_object());
}

/// About the memory that a copy takes.
size_t bytes_in(const Json& json) {
  size_t bytes = sizeof(Json) + sizeof(std::string);
  if (json.is_string()) return bytes + json.get_ref<const std::string&>().size();
  if (!json.is_structured()) return bytes;
  for (const auto& item : json.items())
    bytes += (json.is_object() ? item.key().size() : 0) + bytes_in(item.value());
  return bytes;
}

bool lists(const Json& list, const Json& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

/// The constraints that stand in `node` itself, with the spellings of older drafts made new.
Json own_constraints(const Json& node) {
  Json own = Json::object();
  for (const auto& [name, shape, type] : kKeywords) {
    const auto value = node.find(name);
    if (value == node.end() || value->is_null()) continue;
    if (shape == Shape::Unsupported) refuse_keyword(name, "cannot be enforced");
    if (!has_shape(*value, shape)) refuse_keyword(name, "has the wrong type");
    own[name] = *value;
  }
  if (own.contains("enum") && own["enum"].size() > kMaxEnumValues) {
    refuse_keyword("enum", fmt::format("lists {} values, over the limit of {}", own["enum"].size(),
                                       kMaxEnumValues));
  }
  if (own.contains("items") && own["items"].is_array()) {
    own["prefixItems"] = own.at("items").get<Json>();
    own["items"] = node.value("additionalItems", kAnything);
  }
  if (own.contains("type") && !own["type"].is_array()) own["type"] = Json::array({own["type"]});
  if (own.contains("type") && lists(own["type"], "number")) own["type"].push_back("integer");
  return own;
}

/// Adds the constraints of `more` to `flat`.
void merge(Json& flat, const Json& more) {
  const auto both = [](const Json& a, const Json& b) {
    return Json{{"allOf", Json::array({a, b})}};
  };
  for (const auto& [name, value] : more.items()) {
    const auto [mine, is_new] = flat.emplace(name, Json(value));
    if (is_new || *mine == value) continue;
    if (name == "type" || name == "enum") {
      const std::set<Json> allowed(value.begin(), value.end());
      std::erase_if(mine->get_ref<Json::array_t&>(),
                    [&](const Json& x) { return !allowed.contains(x); });
    } else if (name == "required" || name == kAlso) {
      mine->insert(mine->end(), value.begin(), value.end());
    } else if (name == "properties") {
      for (const auto& [key, schema] : value.items()) {
        const auto [known, is_first] = mine->emplace(key, Json(schema));
        if (!is_first) *known = both(*known, schema);
      }
    } else if (name == "items" || name == "additionalProperties" || name == "propertyNames") {
      *mine = both(*mine, value);
    } else if (name.starts_with("min") || name == "exclusiveMinimum") {
      *mine = std::max(*mine, value);
    } else if (name.starts_with("max") || name == "exclusiveMaximum") {
      *mine = std::min(*mine, value);
    } else {
      flat[kAlso].push_back({{name, value}});
    }
  }
}

/// With no `type`, a schema is taken to mean the one that its keywords constrain.
Json types_of(const Json& flat) {
  if (flat.contains("type")) return flat["type"];
  for (const Keyword& keyword : kKeywords) {
    if (!keyword.type.empty() && flat.contains(keyword.name)) return Json::array({keyword.type});
  }
  return kAllTypes;
}

bool matches_pattern(const std::string& text, const std::string& pattern) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::UnicodeString subject = icu::UnicodeString::fromUTF8(text);
  icu::RegexMatcher matcher(icu::UnicodeString::fromUTF8(pattern), 0, status);
  if (U_FAILURE(status) != 0) refuse_keyword("pattern", "is no regular expression that we read");
  matcher.setTimeLimit(kRegexTimeLimit, status);
  return matcher.reset(subject).find(status) != 0;
}

bool is_whole(const Json& value) {
  return value.is_number_integer() ||
         (value.is_number() && std::floor(value.get<double>()) == value.get<double>());
}

/// The first constraint on `value` itself, as against its items or members, that it breaks.
std::optional<std::string> outer_violation(const Json& value, const Json& flat) {
  const auto is_continuation = [](char byte) { return (byte & 0xC0) == 0x80; };
  size_t size = value.size();
  if (const auto* text = value.get_ptr<const std::string*>()) {
    size = text->size() - std::ranges::count_if(*text, is_continuation);
  }
  const auto holds = [&](std::string_view name, const Json& limit) {
    if (name == "minimum") return value >= limit;
    if (name == "maximum") return value <= limit;
    if (name == "exclusiveMinimum") return value > limit;
    if (name == "exclusiveMaximum") return value < limit;
    if (name.starts_with("min")) return size >= limit.get<size_t>();
    if (name.starts_with("max")) return size <= limit.get<size_t>();
    if (name == "pattern") return matches_pattern(value, limit);
    if (name == "uniqueItems")
      return limit != true || std::set<Json>(value.begin(), value.end()).size() == size;
    if (name == "required") {
      return std::all_of(limit.begin(), limit.end(), [&](const Json& key) {
        return key.is_string() && value.contains(key.get<std::string>());
      });
    }
    constexpr double kRounding = 1e-9;
    return name != "multipleOf" ||
           std::abs(std::remainder(value.get<double>() / limit.get<double>(), 1)) < kRounding;
  };
  if (flat.contains("enum") && !lists(flat["enum"], value)) return "enum";
  for (const auto& [name, shape, type] : kKeywords) {
    if (type == value.type_name() && flat.contains(name) && !holds(name, flat[name])) {
      return std::string(name);
    }
  }
  return std::nullopt;
}

}  // namespace

void refuse_keyword(std::string_view keyword, std::string_view problem) {
  fail(ErrorKind::InvalidInput, "the JSON schema's `{}` {}", excerpt(keyword), problem);
}

const Json& item_schema(const Json& flat, size_t index) {
  const auto prefix = flat.find("prefixItems");
  if (prefix != flat.end() && index < prefix->size()) return (*prefix)[index];
  return flat.contains("items") ? flat["items"] : kAnything;
}

const Json& member_schema(const Json& flat, const std::string& key) {
  if (flat.contains("properties") && flat["properties"].contains(key))
    return flat["properties"][key];
  if (flat.contains("patternProperties")) {
    for (const auto& [pattern, schema] : flat["patternProperties"].items()) {
      if (matches_pattern(key, pattern)) return schema;
    }
  }
  return flat.contains("additionalProperties") ? flat["additionalProperties"] : kAnything;
}

std::vector<Json> Schema::alternatives(const Json& node) const {
  std::vector<Json> typed;
  for (const Json& flat : expand(node, 0, copied_ + kMaxExpansionBytes)) {
    const Json types = types_of(flat);
    for (const Json& type : types) {
      if (type == "integer" && lists(types, "number")) continue;
      if (type != "integer" && !lists(kAllTypes, type)) refuse_keyword("type", "is unknown");
      typed.emplace_back(flat)["type"] = type;
    }
  }
  return typed;
}

std::vector<Json> Schema::expand(const Json& node, size_t depth, size_t limit) const {
  const auto spend = [&](const Json& copy) {
    copied_ += kBytesPerBranch + bytes_in(copy);
    if (copied_ <= std::min(limit, kMaxCopiedBytes)) return;
    fail(ErrorKind::InvalidInput,
         "the JSON schema has too many values or alternatives: written out, {} over {} MiB",
         limit < kMaxCopiedBytes ? "one part takes" : "they take",
         (limit < kMaxCopiedBytes ? kMaxExpansionBytes : kMaxCopiedBytes) >> 20);
  };
  if (depth > kMaxJsonDepth) {
    refuse_keyword("$ref", fmt::format("leads in a circle, or over {} levels deep", kMaxJsonDepth));
  }
  spend(node);
  if (node == true) return {Json::object()};
  // zod writes an optional value as a choice between that value and `{"not": {}}`.
  if (node == false || (node.contains("not") && node["not"] == Json::object())) return {};
  if (!node.is_object()) fail(ErrorKind::InvalidInput, "a JSON schema must be an object");

  std::vector<Json> flats = {own_constraints(node)};
  const auto require_any_of = [&](const Json& choices) {
    std::vector<Json> product;
    for (const Json& choice : choices) {
      for (const Json& more : expand(choice, depth + 1, limit)) {
        for (const Json& flat : flats) {
          merge(product.emplace_back(flat), more);
          spend(product.back());
        }
      }
    }
    flats = std::move(product);
  };
  if (node.contains("const")) merge(flats[0], {{"enum", Json::array({node["const"]})}});
  if (node.contains("$ref")) require_any_of(Json::array({resolve(node["$ref"])}));
  for (const std::string_view name : {"allOf", "anyOf", "oneOf"}) {
    if (!node.contains(name)) continue;
    if (!node[name].is_array()) refuse_keyword(name, "has the wrong type");
    if (name != "allOf") {
      require_any_of(node[name]);
      continue;
    }
    for (const Json& part : node[name]) require_any_of(Json::array({part}));
  }
  return flats;
}

const Json& Schema::resolve(const Json& reference) const {
  try {
    const auto text = reference.get<std::string>();
    if (text.starts_with('#')) return root_.at(Json::json_pointer(text.substr(1)));
  } catch (const Json::exception& error) {
    refuse_keyword("$ref", fmt::format("leads nowhere: {}", excerpt(error.what())));
  }
  refuse_keyword("$ref", "must point into the schema itself");
}

std::optional<std::string> Schema::violation(Json& value, const Json& node) const {
  std::optional<std::string> broken = "type";
  for (const Json& flat : expand(node, 0, copied_ + kMaxExpansionBytes)) {
    if (flat.contains("type") && !lists(flat["type"], value.type_name())) {
      if (!lists(flat["type"], "integer") || !is_whole(value)) continue;
      if (value.is_number_float() && std::abs(value.get<double>()) < 0x1p63)
        value = value.get<int64_t>();
    }
    broken = flat_violation(value, flat);
    if (!broken) break;
  }
  return broken;
}

std::optional<std::string> Schema::flat_violation(Json& value, const Json& flat) const {
  const std::optional<std::string> inner = inner_violation(value, flat);
  return inner ? inner : outer_violation(value, flat);
}

// It goes on after a violation, so that every integer is put right.
std::optional<std::string> Schema::inner_violation(Json& value, const Json& flat) const {
  std::optional<std::string> broken;
  const auto check = [&](Json& part, const Json& node) {
    if (node == true) return;
    if (auto keyword = violation(part, node)) broken = std::move(keyword);
  };
  for (const Json& node : flat.value(kAlso, Json::array())) check(value, node);
  if (value.is_array()) {
    for (size_t i = 0; i < value.size(); ++i) check(value[i], item_schema(flat, i));
  } else if (value.is_object()) {
    for (const auto& member : value.items()) {
      Json key = member.key();
      check(key, flat.value("propertyNames", kAnything));
      check(member.value(), member_schema(flat, member.key()));
    }
  }
  return broken;
}

}  // namespace kvgraft::chat
