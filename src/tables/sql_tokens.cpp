#include "tables/sql_tokens.h"

#include <algorithm>

#include "base/text.h"
#include "values/numerals.h"

namespace kvgraft::knowledge::tables {
namespace {

bool is_in_a_word(char byte) {
  return is_digit(byte) || is_upper(byte) || is_lower(byte) || byte == '_' || (byte & 0x80) != 0;
}

/// Where `close` next ends, or else the end of `rest`.
size_t end_after(std::string_view rest, std::string_view close, size_t from) {
  return std::min(std::min(rest.find(close, from), rest.size()) + close.size(), rest.size());
}

/// Where the quoted text that opens at `open` ends. A doubled quote stands for itself.
size_t end_of_quoted(std::string_view rest, size_t open, bool has_escapes) {
  for (size_t at = open + 1; at < rest.size(); ++at) {
    if (rest[at] == rest[open] && !rest.substr(at + 1).starts_with(rest[open])) return at + 1;
    at += rest[at] == rest[open] || (has_escapes && rest[at] == '\\');
  }
  return rest.size();
}

size_t size_of_token(std::string_view rest, Dialect dialect) {
  if (rest.starts_with("::")) return 2;
  if (rest[0] == '\'' || rest[0] == '"' || rest[0] == '`') return end_of_quoted(rest, 0, false);
  if (dialect == Dialect::Sqlite && rest[0] == '[') return end_after(rest, "]", 1);
  if (dialect == Dialect::Postgres) {
    if (rest.starts_with("E'") || rest.starts_with("e'")) return end_of_quoted(rest, 1, true);
    const size_t tag = std::find_if_not(rest.begin() + 1, rest.end(), is_in_a_word) - rest.begin();
    if (rest[0] == '$' && rest.substr(tag).starts_with('$'))
      return end_after(rest, rest.substr(0, tag + 1), tag + 1);
  }
  const bool is_a_number =
      is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]));
  size_t size = 1;
  while ((is_a_number || is_in_a_word(rest[0]) || rest[0] == ':') && size < rest.size() &&
         (is_in_a_word(rest[size]) || (is_a_number && rest[size] == '.'))) {
    ++size;
  }
  return size;
}

}  // namespace

std::vector<std::string_view> tokens_of(std::string_view sql, Dialect dialect) {
  std::vector<std::string_view> tokens;
  for (size_t size = 0; !(sql = trim(sql.substr(size))).empty();) {
    if (sql.starts_with("--") || sql.starts_with("/*")) {
      size = end_after(sql, sql[0] == '-' ? "\n" : "*/", 2);
    } else {
      size = size_of_token(sql, dialect);
      tokens.push_back(sql.substr(0, size));
    }
  }
  return tokens;
}

std::string unquoted(std::string_view token) {
  if (token.size() < 2 || token.find_first_of("'\"`[") != 0) return std::string(token);
  std::string text;
  for (size_t at = 1; at + 1 < token.size(); at += token[at] == token.back() ? 2 : 1)
    text += token[at];
  return text;
}

std::string in_quotes(std::string_view text, char quote) {
  std::string quoted(1, quote);
  for (const char byte : text) quoted.append(byte == quote ? 2 : 1, byte);
  return quoted + quote;
}

}  // namespace kvgraft::knowledge::tables
