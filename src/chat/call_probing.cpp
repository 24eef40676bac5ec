#include "chat/call_probing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace kvgraft::chat {

const std::string_view kProbeTools = R"([
  {"type": "function", "function": {"name": "zfunca", "description": "A.", "parameters": {
    "type": "object", "required": [], "properties": {
      "zkeya": {"type": "string", "description": "A."},
      "zkeyb": {"type": "string", "description": "B."}}}}},
  {"type": "function", "function": {"name": "zfuncb", "description": "B.", "parameters": {
    "type": "object", "required": [], "properties": {
      "zkeyb": {"type": "string", "description": "B."}}}}}])";

namespace {

constexpr std::string_view kFirstValue = "zvaluea";
constexpr std::string_view kSecondValue = "zvalueb";
constexpr std::string_view kNumberValue = "7771";

ToolCall first_call(std::string arguments) {
  return {"zcall_id_of_a", "zfunca", std::move(arguments)};
}

/// Written calls, with holes for their names, keys, ids and counts.
Pattern with_holes(const std::string& text) {
  Pattern pattern;
  std::string marked = text;
  // Before the text is cut up, since a hole within a tag makes it no marker.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kWords = {
      {{"zfunca", kNameHole}, {"zfuncb", kNameHole}, {"zkeya", kKeyHole}, {"zkeyb", kKeyHole}}};
  for (const auto& [word, hole] : kWords) {
    for (size_t at = 0; (at = marked.find(word, at)) != marked.npos;)
      marked.replace(at, word.size(), hole);
  }
  for (std::string& atom : to_pattern(marked)) {
    // Fitting may have replaced an id with its hash.
    const bool is_id =
        atom.starts_with("zcall_id") || atom.find_first_not_of("0123456789") == atom.npos ||
        (atom.size() == 9 && atom.find_first_not_of("0123456789abcdef") == atom.npos);
    pattern.push_back(is_id && atom != kNumberValue ? std::string(kWordHole) : std::move(atom));
  }
  return pattern;
}

/// What stands before, between and after some values, or nothing if one is missing.
std::vector<Pattern> around(const Pattern& pattern,
                            std::initializer_list<std::string_view> values) {
  std::vector<Pattern> parts;
  auto from = pattern.begin();
  for (const std::string_view value : values) {
    const auto found = std::find(from, pattern.end(), value);
    if (found == pattern.end()) return {};
    parts.emplace_back(from, found);
    from = found + 1;
  }
  parts.emplace_back(from, pattern.end());
  return parts;
}

/// The key in `"KEY": ` at the end of `pattern`, or "".
std::string last_key(Pattern pattern) {
  return remove_suffix(pattern, to_pattern("\":")) && !pattern.empty() ? pattern.back() : "";
}

/// If a JSON object holds both the name and the arguments, takes it out of the other patterns.
void find_call_object(CallSyntax& syntax, Pattern& opening) {
  const auto begin = std::find(opening.rbegin(), opening.rend(), "{");
  const auto end = std::ranges::find(syntax.close, "}");
  if (begin == opening.rend() || end == syntax.close.end()) return;
  const Pattern object_open(begin.base() - 1, opening.end());
  const Pattern object_close(syntax.close.begin(), end + 1);
  std::vector<Pattern> name = around(joined(object_open, object_close), {kNameHole});
  if (name.empty() || !remove_suffix(name[0], to_pattern("\"")) || last_key(name[0]).empty())
    return;
  syntax.name_key = last_key(name[0]);
  syntax.arguments_key = last_key(object_open);
  syntax.object_open = object_open;
  syntax.object_close = object_close;
  remove_suffix(opening, object_open);
  remove_prefix(syntax.close, object_close);
  syntax.is_parallel = syntax.is_parallel && remove_prefix(syntax.next, object_close) &&
                       remove_suffix(syntax.next, object_open);
}

/// Takes what surrounds a call's own arguments from a call that has none.
std::optional<ArgumentTags> learn_tags(const WriteCalls& write, Pattern& opening, Pattern& close) {
  const Pattern empty = with_holes(write({first_call("{}")}));
  const auto pair =
      around(with_holes(write({first_call(R"({"zkeya":"zvaluea","zkeyb":"zvalueb"})")})),
             {kFirstValue, kSecondValue});
  const auto number = around(with_holes(write({first_call(R"({"zkeya":7771})")})), {kNumberValue});
  if (pair.empty() || number.empty()) return std::nullopt;

  ArgumentTags tags{opening, close, number[0], number[1], pair[1]};
  const size_t shared = common_prefix(opening, empty);
  opening.resize(shared);
  close.assign(empty.begin() + shared, empty.end());
  if (!remove_prefix(tags.string_open, opening) || !remove_suffix(tags.string_close, close) ||
      !remove_prefix(tags.value_open, opening) || !remove_suffix(tags.value_close, close) ||
      !remove_prefix(tags.separator, tags.string_close) ||
      !remove_suffix(tags.separator, tags.string_open) ||
      std::ranges::count(tags.string_open, kKeyHole) == 0 || trimmed(tags.string_close).empty() ||
      trimmed(close).empty()) {
    return std::nullopt;
  }
  if (trimmed(tags.value_close).empty()) tags.quote = to_text(trimmed(tags.string_close));
  // A tag may name its value's type.
  for (size_t i = 0;
       tags.value_open.size() == tags.string_open.size() && i < tags.value_open.size(); ++i) {
    if (tags.value_open[i] != tags.string_open[i] && tags.value_open[i] != "false")
      tags.value_open[i] = kWordHole;
  }
  return tags;
}

}  // namespace

ToolCall probe_call() { return first_call(R"({"zkeya":"zvaluea"})"); }

std::optional<CallSyntax> learn_call_syntax(const WriteCalls& write) {
  const std::vector<Pattern> one = around(with_holes(write({probe_call()})), {kFirstValue});
  if (one.empty()) return std::nullopt;
  Pattern opening = one[0];
  CallSyntax syntax{.close = one[1]};
  Pattern value_open = to_pattern(fmt::format(R"({{"{}":")", kKeyHole));
  Pattern value_close = to_pattern(R"("})");
  if (!remove_suffix(opening, value_open) || !remove_prefix(syntax.close, value_close)) {
    // A template that wants the arguments as text prints an object as Python does.
    if (to_text(one[0]).ends_with(fmt::format("{{'{}': '", kKeyHole))) return std::nullopt;
    syntax.tags = learn_tags(write, opening = one[0], syntax.close = one[1]);
    if (!syntax.tags) return std::nullopt;
    value_open = syntax.tags->string_open;
    value_close = syntax.tags->string_close;
  }

  const ToolCall second{"zcall_id_of_b", "zfuncb", R"({"zkeyb":"zvalueb"})"};
  const auto two = around(with_holes(write({probe_call(), second})), {kFirstValue, kSecondValue});
  if (!two.empty()) {
    syntax.next = two[1];
    syntax.is_parallel =
        remove_prefix(syntax.next, value_close) && remove_suffix(syntax.next, value_open);
  }
  if (!syntax.tags) find_call_object(syntax, opening);
  if (syntax.name_key.empty() && std::ranges::count(opening, kNameHole) == 0) return std::nullopt;
  syntax.openings = {opening};
  return syntax;
}

}  // namespace kvgraft::chat
