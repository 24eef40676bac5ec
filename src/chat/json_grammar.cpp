#include "chat/json_grammar.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "chat/number_grammar.h"
#include "chat/string_grammar.h"

namespace kvgraft::chat {
namespace {

constexpr size_t kMaxCount =
    16384;  // A repetition is unrolled, so larger ones are checked afterwards.
constexpr size_t kMaxDistinctValues = 10;  // Each subset of them takes a rule.
constexpr size_t kMaxEnumBytes = size_t{384} << 10;
constexpr size_t kLongestBoundedRawText = 256;
constexpr std::string_view kComma = R"("," ws)";

/// By the keywords "minWHAT" and "maxWHAT".
Count count_of(const Json& flat, const std::string& what) {
  Count count{flat.value("min" + what, size_t{0})};
  if (count.least > kMaxCount) refuse_keyword("min" + what, fmt::format("is over {}", kMaxCount));
  if (const size_t most = flat.value("max" + what, SIZE_MAX); most <= kMaxCount) count.most = most;
  if (count.most && *count.most < count.least) refuse_keyword("max" + what, "is under the minimum");
  return count;
}

/// The values of `enum` that the rest of a flat schema allows too.
std::vector<Json> listed_values(const Schema& schema, const Json& flat) {
  if (const size_t bytes = dump_json(flat["enum"]).size(); bytes > kMaxEnumBytes) {
    refuse_keyword("enum",
                   fmt::format("takes {} bytes, over the limit of {}", bytes, kMaxEnumBytes));
  }
  Json rest = flat;
  rest.erase("enum");
  std::vector<Json> values;
  for (Json value : flat["enum"]) {
    if (!schema.violation(value, rest)) values.push_back(std::move(value));
  }
  return values;
}

}  // namespace

ValueGrammar::ValueGrammar(Gbnf& rules, const Schema& schema, std::string own_quote)
    : rules_(rules), schema_(schema), own_quote_(std::move(own_quote)) {}

std::string ValueGrammar::value(const Json& node) {
  const auto [entry, is_new] = names_.try_emplace(dump_json(node));
  if (is_new) undefined_.emplace_back(entry->second = rules_.declare(), node);
  if (std::exchange(is_defining_, true)) return entry->second;
  // In a loop, since a chain of references is not bounded by the schema's depth.
  while (!undefined_.empty()) {
    const auto [name, next] = std::move(undefined_.back());
    undefined_.pop_back();
    std::vector<std::string> choices;
    for (const Json& flat : schema_.alternatives(next)) {
      if (auto choice = flat_value(flat)) choices.push_back(std::move(*choice));
    }
    if (choices.empty()) {
      fail(ErrorKind::InvalidInput, "no value fits this part of the JSON schema: {}",
           excerpt(dump_json(next)));
    }
    rules_.define(name, any_of(choices));
  }
  is_defining_ = false;
  return entry->second;
}

std::optional<std::string> ValueGrammar::flat_value(const Json& flat) {
  const Json& type = flat["type"];
  if (flat.contains("enum")) return listed(flat);
  if (type == "object") return rules_.add(object(flat));
  if (type == "array") return rules_.add(array(flat));
  if (type == "string") return rules_.add(string(flat));
  if (type == "boolean") return R"(("true" | "false"))";
  if (type == "null") return literal("null");
  return number_expression(rules_, flat);
}

std::optional<std::string> ValueGrammar::listed(const Json& flat) {
  std::vector<std::string> choices;
  for (const Json& value : listed_values(schema_, flat)) choices.push_back(literal(written(value)));
  return choices.empty() ? std::nullopt : std::optional(rules_.add_choices(choices));
}

std::string ValueGrammar::written(const Json& value) const {
  if (own_quote_.empty() || !value.is_string()) return dump_json(value);
  return own_quote_ + value.get<std::string>() + own_quote_;
}

std::string ValueGrammar::string(const Json& flat) {
  if (!own_quote_.empty()) return literal(own_quote_) + " " + *raw_text(flat, own_quote_);
  const Count length = count_of(flat, "Length");
  return fmt::format(R"("\"" {} "\"")",
                     patterned_text(rules_, flat, length, true).value_or(length.of("character")));
}

std::optional<std::string> ValueGrammar::raw_text(const Json& flat, const std::string& end) {
  const Count length = count_of(flat, "Length");
  std::optional<std::string> text = patterned_text(rules_, flat, length, false);
  if (flat.contains("enum")) {
    std::vector<std::string> choices;
    for (const Json& value : listed_values(schema_, flat))
      choices.push_back(literal(value.get<std::string>()));
    if (choices.empty()) return std::nullopt;
    text = rules_.add_choices(choices);
  } else if (!text && length.most && *length.most <= kLongestBoundedRawText) {
    text = length.of(fmt::format("[^{}]", class_member(static_cast<unsigned char>(trim(end)[0]))));
  }
  if (text) return *text + " " + literal(end);
  // The white space before the end is markup, so the least length counts what comes before it.
  const std::string start =
      length.least == 0 ? "" : Count{length.least - 1, length.least - 1}.of(".") + R"( [^ \n])";
  auto [until, is_new] = names_.try_emplace(end);
  if (is_new)
    until->second = rules_.text_until({.markers = {{std::string(trim(end)), literal("")}}});
  return start + " " + until->second;
}

std::string ValueGrammar::single_quoted(const Json& flat) const {
  if (flat["type"] != "string" || flat.contains("pattern") || flat.contains("format"))
    return any_of({});
  if (!flat.contains("enum")) {
    return fmt::format(R"("'" {} "'")", count_of(flat, "Length").of(R"([^'\\] | "\\" ['"\\nrt])"));
  }
  std::vector<std::string> choices;
  for (const Json& value : listed_values(schema_, flat)) {
    const auto& text = value.get_ref<const std::string&>();
    if (text.find_first_of("'\\") == text.npos) choices.push_back(literal("'" + text + "'"));
  }
  return any_of(choices);
}

std::string ValueGrammar::array(const Json& flat) {
  Count count = count_of(flat, "Items");
  const size_t fixed = flat.value("prefixItems", Json::array()).size();
  const Json& further = item_schema(flat, fixed);
  if (further == false || (fixed > 0 && further == true && count.least <= fixed)) {
    count.most = std::min(count.most.value_or(fixed), fixed);
  }
  // A tuple is written whole, which its schema allows whether or not it insists.
  const size_t leading = std::min(fixed, count.most.value_or(fixed));
  std::vector<std::string> parts(leading);
  for (size_t i = 0; i < leading; ++i) parts[i] = value(item_schema(flat, i));
  std::string items = fmt::format("{}", fmt::join(parts, fmt::format(" {} ", kComma)));
  const Count rest{count.least - std::min(count.least, leading),
                   count.most ? std::optional(*count.most - leading) : count.most};
  if (rest.most != 0 && leading > 0) {
    items += " " + rest.of(fmt::format("{} {}", kComma, value(further)));
  } else if (rest.most != 0) {
    items = distinct_items(flat, rest).value_or(rest.of(value(further), kComma));
  }
  return fmt::format(R"("[" ws {} ws "]")", items);
}

std::optional<std::string> ValueGrammar::distinct_items(const Json& flat, Count count) {
  if (flat.value("uniqueItems", Json()) != true) return std::nullopt;
  std::vector<std::string> values;
  for (const Json& item : schema_.alternatives(item_schema(flat, 0))) {
    if (!item.contains("enum")) return std::nullopt;
    for (const Json& value : listed_values(schema_, item))
      values.push_back(literal(written(value)));
  }
  if (values.size() > kMaxDistinctValues) return std::nullopt;
  if (values.size() < count.least)
    refuse_keyword("minItems", "is over the number of distinct values");

  std::vector<std::string> after(size_t{1} << values.size());  // By the set of values so far.
  for (size_t used = after.size(); used-- > 0;) {
    const size_t size = std::popcount(used);
    std::vector<std::string> choices;
    if (size >= count.least) choices.push_back(literal(""));
    for (size_t i = 0; i < values.size() && size < count.most.value_or(SIZE_MAX); ++i) {
      if ((used >> i & 1) != 0) continue;
      choices.push_back(fmt::format("{} {} {}", used == 0 ? "" : kComma, values[i],
                                    after[used | size_t{1} << i]));
    }
    after[used] = rules_.add(any_of(choices));
  }
  return after[0];
}

std::string ValueGrammar::object(const Json& flat) {
  const auto any_key = [&] {
    Json names = {{"type", "string"},
                  {"allOf", Json::array({flat.value("propertyNames", Json(true))})}};
    if (flat.contains("patternProperties") && !flat["patternProperties"].empty()) {
      names["pattern"] = flat["patternProperties"].begin().key();
    }
    return own_quote_.empty() || flat.contains("propertyNames") || names.contains("pattern")
               ? value(names)
               : "[a-zA-Z0-9_]{1,64}";
  };
  const Member member = [&](const std::optional<std::string>& key, const Json& node) {
    const std::string name =
        !key ? any_key() : literal(own_quote_.empty() ? dump_json(*key) : *key);
    return fmt::format(R"({} ":" ws {})", name, value(node));
  };
  return fmt::format(R"("{{" ws {} ws "}}")", members(flat, member, std::string(kComma)));
}

std::string ValueGrammar::members(const Json& flat, const Member& member,
                                  const std::string& separator) {
  const Json required = flat.value("required", Json::array());
  Json properties = flat.value("properties", Json::object());
  for (const Json& key : required) {
    if (!key.is_string()) refuse_keyword("required", "must list names");
    properties.emplace(key.get<std::string>(), Json(member_schema(flat, key)));
  }
  const Json patterns = flat.value("patternProperties", Json::object());
  const Json others = patterns.empty()
                          ? flat.value("additionalProperties", Json(!flat.contains("properties")))
                          : patterns.front();
  if (properties.empty() && others != false) {
    return count_of(flat, "Properties")
        .of(rules_.add(member(std::nullopt, others)), separator + R"( "")");
  }
  // Built from the last member back. `opening` may start the object; `rest` follows a member.
  std::string opening = literal("");
  std::string rest = literal("");
  for (auto it = properties.rbegin(); it != properties.rend(); ++it) {
    const bool is_optional =
        std::find(required.begin(), required.end(), it.key()) == required.end();
    if (is_optional && schema_.alternatives(it.value()).empty()) continue;
    const std::string own = rules_.add(member(it.key(), it.value()));
    const std::string first = fmt::format("{} {}", own, rest);
    opening = rules_.add(is_optional ? any_of({first, opening}) : first);
    rest = rules_.add(fmt::format("({} {}){} {}", separator, own, is_optional ? "?" : "", rest));
  }
  return opening;
}

std::string json_grammar(const Json& schema) {
  Gbnf rules;
  const Schema reader(schema);
  const std::string root = ValueGrammar(rules, reader).value(schema);
  return rules.finish(root);
}

void check_reply(const Json& schema, std::string_view text) {
  std::optional<Json> value = try_parse_json(text);
  if (const auto keyword = value ? Schema(schema).violation(*value, schema) : std::nullopt) {
    refuse_keyword(*keyword, "is broken by the model's reply: no grammar can hold it in this case");
  }
}

}  // namespace kvgraft::chat
