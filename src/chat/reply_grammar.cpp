#include "chat/reply_grammar.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "chat/json_grammar.h"
#include "kvgraft/error.h"

namespace kvgraft::chat {
namespace {

constexpr std::string_view kGap = R"([ \t\n]{0,8})";
constexpr std::string_view kAnyWord = "word";

/// An expression for a pattern. `name` and `key` are those for its holes.
std::string spell(Atoms atoms, std::string_view name = kAnyWord, std::string_view key = kAnyWord) {
  std::string expression = literal("");
  for (size_t i = 0; i < atoms.size(); ++i) {
    const std::string& atom = atoms[i];
    // Without white space between them, two holes would read as one.
    const bool parts_holes =
        i > 0 && i + 1 < atoms.size() && is_hole(atoms[i - 1]) && is_hole(atoms[i + 1]);
    const std::string fixed = is_blank(atom)
                                  ? fmt::format("{} {}", parts_holes ? literal(atom) : "", kGap)
                                  : literal(atom);
    expression += fmt::format(" {}", atom == kNameHole   ? name
                                     : atom == kKeyHole  ? key
                                     : atom == kWordHole ? kAnyWord
                                                         : fixed);
  }
  return expression;
}

std::string optional(Atoms atoms) {
  return atoms.empty() ? "" : fmt::format("({0} {1} {0})?", kGap, spell(atoms));
}

/// We cannot tell which marker ends the turn, so the reply may end before any. Only after tagged
/// arguments is the first needed, to show that they are complete.
std::string ending(Atoms close, bool needs_first) {
  close = trimmed(close);
  std::string expression;
  size_t groups = 0;
  for (size_t i = 0; i < close.size(); ++i) {
    if (is_marker(close[i]) && (i > 0 || !needs_first)) {
      expression += " (";
      ++groups;
    }
    expression += " " + spell(close.subspan(i, 1));
  }
  while (groups-- > 0) expression += ")?";
  return std::string(kGap) + expression;
}

class ReplyGrammar {
 public:
  ReplyGrammar(const ReplyFormat& format, const ReplyRules& wanted)
      : format_(format), wanted_(wanted) {}

  std::string run() {
    std::vector<std::string> answers;
    if (!wanted_.tools.empty()) prepare_calls();
    if (wanted_.must_call || (wanted_.schema != nullptr && !wanted_.tools.empty())) {
      answers.push_back(
          fmt::format("{} {}", kGap, calls(whole_opening(format_.calls->openings[0]))));
    }
    if (!wanted_.must_call && wanted_.schema != nullptr) {
      const Schema schema(*wanted_.schema);
      answers.push_back(fmt::format("{} {}", optional(format_.content_open),
                                    ValueGrammar(rules_, schema).value(schema.root())));
    } else if (!wanted_.must_call) {
      answers.push_back(text_with_calls());
    }
    const std::string root = after_reasoning(rules_.add(any_of(answers)));
    return rules_.finish(root);
  }

 private:
  /// The whole reply: `answer`, and the reasoning that may come before it.
  std::string after_reasoning(const std::string& answer) {
    if (!format_.reasons() || (!wanted_.may_reason && !wanted_.is_reasoning)) return answer;
    const std::string close = to_text(format_.reasoning_close);
    const std::string rest = fmt::format("{} {} {}", kGap, optional(format_.restart), answer);
    std::string body = wanted_.may_reason ? thoughts(close, rest)
                                          : fmt::format("{} {} {}", kGap, literal(close), rest);
    if (wanted_.is_reasoning) return body;
    return any_of({fmt::format("{} {} {}", kGap, spell(format_.reasoning_open), body), answer});
  }

  /// Free text, then `close` and `rest`. Where the model chooses whether to call, the reply may
  /// also end in calls with the reasoning still open.
  std::string thoughts(const std::string& close, const std::string& rest) {
    std::string name = rules_.declare();
    Gbnf::Search search;
    if (!wanted_.must_call && wanted_.schema == nullptr)
      search.markers = search_for_calls().markers;
    for (auto& [marker, next] : search.markers) next += " | " + name;
    search.markers[close] = rest;
    rules_.define(name, rules_.text_until(search));
    return name;
  }

  /// Free text, in which a call follows wherever the parser would look for one.
  std::string text_with_calls() {
    Gbnf::Search search = search_for_calls();
    search.may_end = true;
    for (const Pattern* part : {&format_.content_open, &format_.content_close}) {
      if (!part->empty()) search.passed.push_back(to_text(*part));
    }
    std::string text = rules_.text_until(search);
    if (format_.preamble_open.empty()) return text;
    const std::string preamble =
        rules_.text_until({.markers = {{to_text(format_.reasoning_close), literal("")}}});
    return fmt::format("({} {} {})? {}", spell(format_.preamble_open), preamble,
                       spell(format_.restart), text);
  }

  /// The texts that show that a call has begun, each with what must follow it.
  Gbnf::Search search_for_calls() {
    std::string frame;
    Gbnf::Search search;
    for (const Pattern* part : {&format_.reasoning_open, &format_.reasoning_close, &format_.restart,
                                &format_.content_open, &format_.content_close}) {
      frame += to_text(*part);
    }
    for (const Pattern& opening : format_.calls->openings) {
      const Pattern whole = whole_opening(opening);
      const Atoms atoms(std::ranges::find_if_not(whole, is_blank), whole.end());
      // What shows that a call has begun: its first marker, unless other parts have that too.
      const Atoms fixed = trimmed({atoms.begin(), std::ranges::find_if(atoms, is_hole)});
      size_t length = through_marker(fixed);
      const bool is_marked = length > 0;
      if (!is_marked) length = std::ranges::find_if(fixed, is_blank) - fixed.begin();
      if (is_marked &&
          (fixed[length - 1].ends_with('>') ? frame.find(fixed[length - 1]) != frame.npos
                                            : fixed[0][0] == '<')) {
        length = fixed.size();
      }
      if (!is_marked && &opening != format_.calls->openings.data()) continue;
      std::string& next =
          (is_marked ? search.markers : search.first_markers)[to_text(atoms.first(length))];
      next += (next.empty() ? "" : " | ") + calls(atoms.subspan(length));
    }
    return search;
  }

  Pattern whole_opening(Atoms opening) const { return joined(opening, format_.calls->object_open); }

  void prepare_calls() {
    const CallSyntax& syntax = *format_.calls;
    for (const Tool& tool : wanted_.tools) arguments_.push_back(arguments_of(tool));
    const bool may_go_on = syntax.is_parallel && wanted_.may_call_several;
    after_call_ = rules_.add(
        fmt::format("{} {}", may_go_on ? "(" + one_call(whole_opening(syntax.next)) + ")*" : "",
                    ending(syntax.close, syntax.tags.has_value())));
  }

  std::string one_call(Atoms opening) {
    std::vector<std::string> choices;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const std::string name = literal(wanted_.tools[i].name);
      choices.push_back(fmt::format("{} {} {}", spell(opening, name), arguments_[i],
                                    spell(format_.calls->object_close, name)));
    }
    return rules_.add(any_of(choices));
  }

  std::string calls(Atoms opening) { return one_call(opening) + " " + after_call_; }

  std::string arguments_of(const Tool& tool) {
    const Json none = {{"type", "object"}, {"additionalProperties", false}};
    const Json& parameters = tool.parameters.is_null() ? none : tool.parameters;
    if (tool.is_strict) return arguments(rules_, parameters);
    try {
      Gbnf trial;  // A failure would leave rules behind that are not defined.
      arguments(trial, parameters);
    } catch (const Error&) {
      return arguments(rules_, {{"type", "object"}});
    }
    return arguments(rules_, parameters);
  }

  std::string arguments(Gbnf& rules, const Json& parameters) const {
    const std::optional<ArgumentTags>& tags = format_.calls->tags;
    const Schema schema(parameters);
    ValueGrammar values(rules, schema, tags && tags->quote.size() > 1 ? tags->quote : "");
    const ValueGrammar::Member member = [&](const std::optional<std::string>& key,
                                            const Json& node) {
      return argument(*tags, values, key ? literal(*key) : std::string(kAnyWord),
                      schema.alternatives(node));
    };
    std::vector<std::string> choices;
    for (const Json& flat : schema.alternatives(parameters)) {
      if (flat["type"] != "object") continue;
      if (auto choice = tags ? values.members(flat, member, spell(tags->separator))
                             : values.flat_value(flat)) {
        choices.push_back(std::move(*choice));
      }
    }
    if (choices.empty()) refuse_keyword("type", "must be \"object\" for a tool's parameters");
    return rules.add(any_of(choices));
  }

  static std::string argument(const ArgumentTags& tags, ValueGrammar& values,
                              const std::string& key, const std::vector<Json>& alternatives) {
    std::vector<std::string> choices;
    for (const Json& flat : alternatives) {
      if (flat["type"] != "string" || !tags.quote.empty()) {
        const bool is_free_flag = flat["type"] == "boolean" && !flat.contains("enum");
        auto value = is_free_flag ? R"(([Tt] "rue" | [Ff] "alse"))" : values.flat_value(flat);
        if (!value) continue;
        if (tags.quote == "'") value = any_of({*value, values.single_quoted(flat)});
        choices.push_back(fmt::format("{} {} {}", spell(tags.value_open, kAnyWord, key), *value,
                                      spell(tags.value_close, kAnyWord, key)));
        continue;
      }
      // White space beside a raw string is exactly the template's: any more would belong to it.
      const Atoms open = tags.string_open;
      const Atoms close = tags.string_close;
      const size_t lead = is_blank(open.back()) ? 1 : 0;
      const size_t end = std::max<size_t>(through_marker(close), 1);
      const std::optional<std::string> text = values.raw_text(flat, to_text(close.first(end)));
      if (!text) continue;
      choices.push_back(fmt::format(
          "{} {} {} {}", spell(open.first(open.size() - lead), kAnyWord, key),
          literal(to_text(open.last(lead))), *text, spell(close.subspan(end), kAnyWord, key)));
    }
    if (choices.empty()) refuse_keyword("properties", "has one that no value fits");
    return any_of(choices);
  }

  const ReplyFormat& format_;
  const ReplyRules& wanted_;
  Gbnf rules_;
  std::vector<std::string> arguments_;  ///< For each tool.
  std::string after_call_;
};

}  // namespace

std::string reply_grammar(const ReplyFormat& format, const ReplyRules& wanted) {
  return ReplyGrammar(format, wanted).run();
}

}  // namespace kvgraft::chat
