#include "chat/gbnf.h"

#include <fmt/ranges.h>

#include "base/error.h"

namespace kvgraft::chat {
namespace {

constexpr size_t kMaxRules = 4096;

// White space and digits are bounded, so that a model cannot stall in them.
constexpr std::string_view kJsonRules = R"(
ws ::= | " " | "\n" [ \t]{0,20}
character ::= [^"\\\x7F\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})
string ::= "\"" character* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,15})
fraction ::= "." [0-9]{1,16}
number ::= integer fraction? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
value ::= object | array | string | number | boolean | null
array ::= "[" ws (value ("," ws value)* ws)? "]"
object ::= "{" ws (string ":" ws value ("," ws string ":" ws value)* ws)? "}"
)";

}  // namespace

std::string Gbnf::add(std::string body) {
  const size_t rule = declare();
  define(rule, std::move(body));
  return name(rule);
}

size_t Gbnf::declare() {
  if (bodies_.size() == kMaxRules) {
    fail(ErrorKind::InvalidInput, "the JSON schema needs over {} rules", kMaxRules);
  }
  bodies_.push_back(literal(""));
  return bodies_.size() - 1;
}

void Gbnf::define(size_t rule, std::string body) { bodies_[rule] = std::move(body); }

std::string Gbnf::name(size_t rule) { return fmt::format("r{}", rule); }

std::string Gbnf::finish(std::string_view root) const {
  std::string text = fmt::format("root ::= {}{}", root, kJsonRules);
  for (size_t i = 0; i < bodies_.size(); ++i)
    text += fmt::format("{} ::= {}\n", name(i), bodies_[i]);
  return text;
}

std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') quoted += '\\';
    quoted += character;
  }
  return quoted + '"';
}

std::string any_of(const std::vector<std::string>& choices) {
  return fmt::format("({})", fmt::join(choices, " | "));
}

}  // namespace kvgraft::chat
