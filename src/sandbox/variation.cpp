#include "sandbox/variation.h"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <string>

#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kSteadyModules =
    " __future__ abc array ast base64 binascii bisect calendar cmath codecs collections colorsys "
    "contextlib copy csv dataclasses datetime decimal difflib enum fnmatch fractions functools "
    "graphlib hashlib heapq hmac html io ipaddress itertools json math mpmath numbers numpy "
    "operator pprint queue re shlex statistics string struct sympy sys textwrap types typing "
    "unicodedata urllib zlib zoneinfo ";
/// What even those modules offer of the clock and of chance.
constexpr std::string_view kUnsteadyAttributes = " now samples today utcnow ";

/// The identifier that `text` starts with, after any space.
std::string_view first_name(std::string_view text) {
  text = trim(text);
  const auto is_in_a_name = [](unsigned char byte) { return std::isalnum(byte) || byte == '_'; };
  return {text.begin(), std::ranges::find_if_not(text, is_in_a_name)};
}

bool is_listed(std::string_view name, std::string_view list) {
  return list.find(" " + std::string(name) + " ") != list.npos;
}

/// Whether `test` holds for one of the pieces that `separator` cuts `text` into.
bool any_piece(std::string_view text, char separator, const auto& test) {
  return std::ranges::any_of(std::views::split(text, separator), [&](const auto& piece) {
    return test(std::string_view(piece.begin(), piece.end()));
  });
}

bool imports_unsteady(std::string_view statement) {
  const auto is_unsteady = [](std::string_view module) {
    return !is_listed(first_name(module), kSteadyModules);
  };
  const std::string_view keyword = first_name(statement);
  const std::string_view rest = trim(statement.substr(0, statement.find('#')));
  if (keyword == "import") return any_piece(rest.substr(keyword.size()), ',', is_unsteady);
  return keyword == "from" && (rest.find("import") != rest.npos || rest.ends_with('\\')) &&
         is_unsteady(rest.substr(keyword.size()));
}

}  // namespace

bool may_vary(std::string_view program) {
  if (program.find("import") == program.npos) return false;
  const auto has = [&](std::string_view text) { return program.find(text) != program.npos; };
  if (has("__import__")) return true;
  const bool has_a_package = has("numpy") || has("sympy") || has("mpmath");
  if (has_a_package && (has("rand") || has("datetime64") || has("sample"))) return true;
  // A statement may also follow a semicolon or a colon.
  std::string statements(program);
  const auto parts = [](char byte) { return byte == ';' || byte == ':' || byte == '\r'; };
  std::ranges::replace_if(statements, parts, '\n');
  return any_piece(statements, '\n', imports_unsteady) ||
         any_piece(program.substr(std::min(program.find('.'), program.size())), '.',
                   [](std::string_view after) {
                     return is_listed(first_name(after), kUnsteadyAttributes);
                   });
}

}  // namespace kvgraft::knowledge
