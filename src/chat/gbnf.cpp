#include "chat/gbnf.h"

#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::chat {
namespace {

constexpr size_t kMaxGrammarBytes = size_t{2} << 20;

// White space and digits are bounded, so that a model cannot stall in them. An escape is never half
// of a surrogate pair.
constexpr std::string_view kJsonRules = R"(
ws ::= | " " | "\n" [ \t]{0,20}
hex ::= [0-9a-fA-F]
unicode ::= [0-9a-cA-CefEF] hex{3} | [dD] ([0-7] hex{2} | [89abAB] hex{2} "\\u" [dD] [c-fC-F] hex{2})
character ::= [^"\\\x7F\x00-\x1F] | "\\" (["\\/bfnrt] | "u" unicode)
integer ::= "-"? ("0" | [1-9] [0-9]{0,15})
fraction ::= "." [0-9]{1,16}
number ::= integer fraction? ([eE] [-+]? [0-9]{1,2})?
word ::= [a-zA-Z0-9_-]{1,40}
)";

/// Stands before the text, so that a marker can ask for the text's start.
constexpr char32_t kTextStart = 0x110000;

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  for (size_t at = 0; at < text.size();) characters += next_character(text, at);
  return characters;
}

}  // namespace

std::string Gbnf::add(std::string body) {
  const auto [entry, is_new] = names_.try_emplace(std::move(body));
  if (is_new) define(entry->second = declare(), entry->first);
  return entry->second;
}

std::string Gbnf::add_choices(const std::vector<std::string>& choices) {
  return add(fmt::format("{}", fmt::join(choices, " | ")));
}

std::string Gbnf::declare() { return fmt::format("r{}", declared_++); }

void Gbnf::define(const std::string& name, std::string_view body) {
  rules_ += fmt::format("{} ::= {}\n", name, body);
  if (rules_.size() > kMaxGrammarBytes) {
    fail(ErrorKind::InvalidInput, "the JSON schema needs a grammar of over {} MiB",
         kMaxGrammarBytes >> 20);
  }
}

// Aho and Corasick's automaton: a rule for each start of a marker that the text can end in.
std::string Gbnf::text_until(const Search& search) {
  std::map<std::u32string, std::string> exits;
  for (const auto& [marker, next] : search.markers) exits[characters_of(marker)] = next;
  for (const auto& [marker, next] : search.first_markers)
    exits[kTextStart + characters_of(marker)] = next;
  std::map<std::u32string, std::string> states = {{U"", declare()}, {{kTextStart}, declare()}};
  for (const auto& [marker, next] : exits) {
    for (size_t size = 1; size <= marker.size(); ++size) {
      if (!states.contains(marker.substr(0, size))) states[marker.substr(0, size)] = declare();
    }
  }
  const auto state_after = [&](std::u32string text) -> const std::string& {
    while (!states.contains(text)) text.erase(0, 1);
    return states.at(text);
  };
  std::set<char32_t> alphabet = {' ', '\n'};
  for (const auto& [text, name] : states) alphabet.insert(text.begin(), text.end());
  alphabet.erase(kTextStart);

  for (const auto& [text, name] : states) {
    if (exits.contains(text)) {
      define(name, exits.at(text));
      continue;
    }
    std::vector<std::string> choices;
    std::string listed;
    for (const char32_t character : alphabet) {
      const bool stays_at_start = text == std::u32string{kTextStart} && is_space(character);
      const std::string& next = stays_at_start ? name : state_after(text + character);
      if (next == states.at(U"")) continue;
      choices.push_back(fmt::format(R"("{}" {})", class_member(character), next));
      listed += class_member(character);
    }
    choices.push_back(fmt::format("[^{}] {}", listed, states.at(U"")));
    if (text.empty() || text == std::u32string{kTextStart}) {
      for (const std::string& passed : search.passed)
        choices.push_back(literal(passed) + " " + states.at(U""));
    }
    if (search.may_end) choices.push_back(literal(""));
    define(name, any_of(choices));
  }
  return states.at({kTextStart});
}

std::string Gbnf::finish(std::string_view root) const {
  return fmt::format("root ::= {}{}{}", root, kJsonRules, rules_);
}

std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    const bool is_plain =
        character != '"' && character != '\\' && character != '\n' && character != '\r';
    quoted += is_plain ? std::string(1, character) : class_member(character);
  }
  return quoted + '"';
}

std::string class_member(char32_t character) {
  const auto code = static_cast<uint32_t>(character);
  return code < 0x100 ? fmt::format("\\x{:02X}", code) : fmt::format("\\U{:08X}", code);
}

std::string any_of(const std::vector<std::string>& choices) {
  return choices.empty() ? "[]" : fmt::format("({})", fmt::join(choices, " | "));
}

std::string Count::of(std::string_view item, std::string_view separator) const {
  if (separator.empty() || most == 0) {
    return fmt::format("({}){{{},{}}}", item, least, most ? std::to_string(*most) : "");
  }
  const Count further{least - std::min<size_t>(least, 1), most ? std::optional(*most - 1) : most};
  return fmt::format("({} {}){}", item, further.of(fmt::format("{} {}", separator, item)),
                     least == 0 ? "?" : "");
}

}  // namespace kvgraft::chat
