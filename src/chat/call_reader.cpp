#include "chat/call_reader.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "chat/schema.h"
#include "kvgraft/error.h"

namespace kvgraft::chat {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// The quote that `text` starts with: JSON's, Python's, or the syntax's `own`. Empty if none.
std::string_view quote_at(std::string_view text, std::string_view own) {
  if (!own.empty() && text.starts_with(own)) return own;
  return text.substr(0, text.starts_with('"') || text.starts_with('\'') ? 1 : 0);
}

/// Where the closing `quote` of a string stands. Only one-character quotes have escapes.
size_t closing_quote(std::string_view text, size_t from, std::string_view quote) {
  for (size_t at = from; at < text.size(); ++at) {
    if (text.substr(at).starts_with(quote)) return at;
    if (quote.size() == 1 && text[at] == '\\') ++at;
  }
  return kNowhere;
}

/// A string's text between its quotes, as JSON. Models also write raw line ends and `\'` there.
std::string as_json_string(std::string_view text, std::string_view quote) {
  if (quote.size() > 1) return dump_json(text);
  std::string json = "\"";
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '\\' && at + 1 < text.size();
    if (is_escape && std::string_view(R"("\/bfnrtu)").find(text[at + 1]) != kNowhere) {
      json += text.substr(at++, 2);
    } else if (static_cast<unsigned char>(text[at]) >= 0x80) {
      json += text[at];
    } else if (!is_escape || text[at + 1] != '\'') {
      const std::string quoted = dump_json(text.substr(at, 1));
      json.append(quoted, 1, quoted.size() - 2);
    }
  }
  return json + '"';
}

/// Reads JSON, Python's literals, and Gemma's notation, whose keys have no quotes.
std::optional<Json> parse_loosely(std::string_view text, std::string_view own_quote) {
  std::string json;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    if (const std::string_view quote = quote_at(text.substr(at), own_quote); !quote.empty()) {
      at += quote.size();
      end = closing_quote(text, at, quote);
      if (end == kNowhere) return std::nullopt;
      json += as_json_string(text.substr(at, end - at), quote);
      end += quote.size();
      continue;
    }
    end = std::clamp(text.find_first_of("{}[],:\"'<", at), at + 1, text.size());
    if (std::string_view("{}[],:").find(text[at]) != kNowhere) end = at + 1;
    const std::string_view word = trim(text.substr(at, end - at));
    if (!word.empty() && text.substr(end).starts_with(':')) {
      json += dump_json(word);
    } else {
      json += word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
    }
  }
  return try_parse_json(json);
}

/// Takes one value that ends by itself, without parsing it. Empty if there is none.
std::string_view take_value(Scanner& scanner, std::string_view own_quote) {
  scanner.skip_space();
  const std::string_view text = scanner.text();
  const size_t start = scanner.offset;
  int depth = 0;
  for (size_t at = start; !scanner.ends_at(at); ++at) {
    if (const std::string_view quote = quote_at(text.substr(at), own_quote); !quote.empty()) {
      at = closing_quote(text, at + quote.size(), quote);
      if (scanner.ends_at(at)) break;
      at += quote.size() - 1;
      continue;
    }
    const bool closes = text[at] == '}' || text[at] == ']';
    if (text[at] == '{' || text[at] == '[') ++depth;
    if (depth == 0 ? closes || text[at] == ',' || text[at] == ')' : closes && --depth == 0) {
      scanner.offset = text[start] == '{' || text[start] == '[' ? at + 1 : at;
      return text.substr(start, scanner.offset - start);
    }
  }
  return {};
}

/// Takes a JSON object, and parses it once it is whole.
std::optional<Json> take_object(Scanner& scanner) {
  if (!scanner.take("{")) return std::nullopt;
  --scanner.offset;
  const std::string_view text = take_value(scanner, "");
  return text.empty() ? std::nullopt : parse_loosely(text, "");
}

/// An argument with no quotes to tell 90210 from "90210". Its tool's schema does.
Json typed_by_schema(std::string_view text, const Tool* tool, const std::string& key) {
  Json value = parse_loosely(text, "").value_or(Json(text));
  if (tool == nullptr || tool->parameters.is_null()) return value;
  try {
    const Schema schema(tool->parameters);
    for (const Json& parameters : schema.alternatives(schema.root())) {
      const Json& node = member_schema(parameters, key);
      const std::vector<Json> choices = schema.alternatives(node);
      const auto admits = [&](Json candidate) {
        return std::ranges::any_of(choices, [&](const Json& flat) {
          return flat["type"] == candidate.type_name() &&
                 (!flat.contains("enum") || !schema.violation(candidate, flat));
        });
      };
      // A schema that allows objects and null, as an empty one does, is asking for JSON.
      const bool wants_json = admits(nullptr) && (value.is_null() || admits(Json::object()));
      if (admits(text) && (value.is_string() || !wants_json)) return text;
    }
  } catch (const Error&) {
    return value;  // Only a strict tool needs a schema that we can read.
  }
  return value;
}

/// Reads arguments that are written one by one.
class TagReader {
 public:
  TagReader(Scanner& scanner, const CallSyntax& syntax)
      : scanner_(scanner), tags_(*syntax.tags), closer_(trimmed(syntax.close)) {
    closer_ = closer_.first(std::min<size_t>(closer_.size(), 1));
  }

  std::optional<Json> run(const Tool* tool) {
    std::vector<Argument> found;
    while (!is_at_closer()) {
      if (!found.empty()) scanner_.take(tags_.separator);
      const std::optional<Argument> argument = tags_.quote.empty() ? tagged() : quoted();
      if (!argument) return std::nullopt;
      found.push_back(*argument);
    }
    if (scanner_.is_starved()) return std::nullopt;
    Json arguments = Json::object();
    for (const Argument& argument : found) {
      const std::string key(argument.key);
      arguments[key] = value_of(argument, tool, key);
    }
    return arguments;
  }

 private:
  struct Argument {
    std::string_view key;
    std::string_view text;
    bool is_string = false;
    std::string_view quote;
  };

  Json value_of(const Argument& argument, const Tool* tool, const std::string& key) const {
    const std::string_view text = argument.text;
    if (!argument.quote.empty()) {
      return try_parse_json(as_json_string(text, argument.quote)).value_or(Json(text));
    }
    if (tags_.string_open == tags_.value_open) return typed_by_schema(text, tool, key);
    return argument.is_string ? Json(text) : parse_loosely(text, tags_.quote).value_or(Json(text));
  }

  bool is_at(Atoms atoms) {
    const size_t start = scanner_.offset;
    const bool is_there = scanner_.take(atoms);
    scanner_.offset = start;
    return is_there;
  }

  bool is_at_argument() {
    return is_at(joined(tags_.separator, tags_.value_open)) ||
           is_at(joined(tags_.separator, tags_.string_open));
  }

  // In some syntaxes, the next argument begins as the call's end does.
  bool is_at_closer() { return is_at(closer_) && !is_at_argument(); }

  /// A quote ends a string only where the call goes on after it, since some templates escape none.
  std::optional<Argument> quoted() {
    if (!scanner_.take(tags_.value_open)) return std::nullopt;
    Argument argument{.key = scanner_.key};
    const std::string_view text = scanner_.text();
    scanner_.skip_space();
    argument.quote = quote_at(text.substr(scanner_.offset), tags_.quote);
    if (argument.quote.empty()) {
      argument.text = trim(take_value(scanner_, tags_.quote));
      return argument.text.empty() ? std::nullopt : std::optional(argument);
    }
    const size_t start = scanner_.offset += argument.quote.size();
    while (true) {
      const size_t end = closing_quote(text, scanner_.offset, argument.quote);
      if (scanner_.ends_at(end)) return std::nullopt;
      argument.text = text.substr(start, end - start);
      scanner_.offset = end + argument.quote.size();
      if (is_at(closer_) || is_at_argument()) return argument;
    }
  }

  /// A value may hold the closing tag. The true one is followed by an argument, or else by the
  /// call's end with no stray closing tag after that.
  std::optional<Argument> tagged() {
    const bool is_string = scanner_.take(tags_.string_open);
    if (!is_string && !scanner_.take(tags_.value_open)) return std::nullopt;
    const std::string_view key = scanner_.key;
    const Pattern& open = is_string ? tags_.string_open : tags_.value_open;
    const Pattern& close = is_string ? tags_.string_close : tags_.value_close;
    const std::string& tag = trimmed(close).front();
    const size_t start = scanner_.offset;
    for (size_t end = start; (end = scanner_.find(tag, end)) != kNowhere; ++end) {
      scanner_.offset = end;
      scanner_.key = key;
      if (!scanner_.take(close) || scanner_.key != key) continue;
      if (!is_at_argument() && (!is_at(closer_) || has_stray(close))) continue;
      std::string_view text = scanner_.text().substr(start, end - start);
      if (is_blank(open.back()) && text.starts_with(open.back()))
        text.remove_prefix(open.back().size());
      if (is_blank(close[0]) && text.ends_with(close[0])) text.remove_suffix(close[0].size());
      if (constexpr std::string_view kCdata = "<![CDATA[";
          tags_.has_cdata && text.starts_with(kCdata) && text.ends_with("]]>")) {
        text = text.substr(kCdata.size(), text.size() - kCdata.size() - 3);
      }
      return Argument{key, text, is_string};
    }
    return std::nullopt;
  }

  /// Whether `close` comes again before any argument opens.
  bool has_stray(Atoms close) {
    const size_t start = scanner_.offset;
    bool is_stray = false;
    for (; !is_stray && !scanner_.ends_at(scanner_.offset); ++scanner_.offset) {
      if (is_at(tags_.string_open) || is_at(tags_.value_open)) break;
      is_stray = is_at(close);
    }
    scanner_.offset = start;
    return is_stray;
  }

  Scanner& scanner_;
  const ArgumentTags& tags_;
  Atoms closer_;
};

/// Takes the name and the arguments out of the object that holds both.
std::optional<Json> unwrap(const Json& call, const CallSyntax& syntax, bool is_marked,
                           std::string& name) {
  if (!call.value(syntax.name_key, Json()).is_string()) return std::nullopt;
  name = call[syntax.name_key];
  for (const std::string& key : Pattern{syntax.arguments_key, "arguments", "parameters"}) {
    if (!call.contains(key) || call[key].is_null()) continue;
    return call[key].is_string() ? try_parse_json(call[key].get<std::string>())
                                 : std::optional(call[key]);
  }
  // With no marker before it, an object that merely has a name is an answer.
  return is_marked ? std::optional(Json::object()) : std::nullopt;
}

/// Makes 3.0 an integer where the schema wants one, and says whether the call may stand.
bool conform(Json& arguments, const Tool& tool) {
  try {
    const bool fits =
        tool.parameters.is_null() || !Schema(tool.parameters).violation(arguments, tool.parameters);
    return fits || !tool.is_strict;
  } catch (const Error&) {
    return !tool.is_strict;
  }
}

std::optional<ToolCall> take_call(Scanner& scanner, Atoms opening, const CallSyntax& syntax,
                                  const std::vector<Tool>& tools, bool known_only) {
  if (!scanner.take(opening)) return std::nullopt;
  std::string name(scanner.name);
  if (syntax.name_key.empty() && known_only && find_tool(tools, name) == nullptr)
    return std::nullopt;
  std::optional<Json> arguments =
      syntax.tags ? TagReader(scanner, syntax).run(find_tool(tools, name)) : take_object(scanner);
  if (arguments && !syntax.name_key.empty()) {
    arguments = unwrap(*arguments, syntax, !trimmed(opening).empty(), name);
  }
  if (!arguments || !arguments->is_object() || name.empty() || scanner.is_starved())
    return std::nullopt;
  const Tool* tool = find_tool(tools, name);
  if (tool == nullptr ? known_only : !conform(*arguments, *tool)) return std::nullopt;
  return ToolCall{.name = name, .arguments = dump_json(*arguments)};
}

}  // namespace

std::optional<ToolCall> read_call(Scanner& scanner, Atoms opening, const CallSyntax& syntax,
                                  const std::vector<Tool>& tools, bool known_only) {
  const size_t start = scanner.offset;
  std::optional<ToolCall> call = take_call(scanner, opening, syntax, tools, known_only);
  if (!call) scanner.offset = start;
  return call;
}

}  // namespace kvgraft::chat
