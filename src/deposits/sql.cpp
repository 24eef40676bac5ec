#include "deposits/sql.h"

#include <algorithm>

#include "base/text.h"
#include "library/words.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

/// Where the quoted text that opens `rest` ends. A doubled quote stands for itself.
size_t end_of_quoted(std::string_view rest) {
  const char quote = rest[0] == '[' ? ']' : rest[0];
  size_t end = rest.find(quote, 1);
  while (end != rest.npos && quote != ']' && rest.substr(end + 1).starts_with(quote))
    end = rest.find(quote, end + 2);
  return std::min(end, rest.size() - 1) + 1;
}

/// Words, numbers, quoted texts and single marks, without the comments.
std::vector<std::string_view> tokens_of(std::string_view sql) {
  const auto is_in_a_word = [](char byte) {
    return is_digit(byte) || is_upper(byte) || is_lower(byte) || byte == '_' || (byte & 0x80) != 0;
  };
  std::vector<std::string_view> tokens;
  for (size_t size = 0; !(sql = trim(sql.substr(size))).empty();) {
    if (sql.starts_with("--") || sql.starts_with("/*")) {
      const std::string_view close = sql[0] == '-' ? "\n" : "*/";
      size = std::min(std::min(sql.find(close, 2), sql.size()) + close.size(), sql.size());
      continue;
    }
    const bool is_a_number =
        is_digit(sql[0]) || (sql[0] == '.' && sql.size() > 1 && is_digit(sql[1]));
    size = std::string_view("'\"`[").find(sql[0]) == sql.npos ? 1 : end_of_quoted(sql);
    while ((is_a_number || is_in_a_word(sql[0]) || sql[0] == ':') && size < sql.size() &&
           (is_in_a_word(sql[size]) || (is_a_number && sql[size] == '.'))) {
      ++size;
    }
    tokens.push_back(sql.substr(0, size));
  }
  return tokens;
}

bool is_a_value(std::string_view token) {
  return token[0] == '\'' || token[0] == ':' || parse_number(token);
}

bool is_arithmetic(std::string_view token) { return is_one_of(token, "+ - * / %"); }

bool compares(std::string_view token) {
  return is_one_of(fold_case(token), "= < > ! is not like glob in between");
}

/// The expression that the tokens end by comparing with something, without its tables' aliases.
/// Nothing if they end otherwise.
std::optional<std::string> compared_by(std::span<const std::string_view> tokens) {
  size_t end = tokens.size();
  if (end > 0 && is_one_of(fold_case(tokens[end - 1]), "limit offset"))
    return fold_case(tokens[end - 1]);
  while (end > 1 && is_one_of(fold_case(tokens[end - 1]), ", and") && is_a_value(tokens[end - 2]))
    end -= 2;
  if (end > 1 && tokens[end - 1] == "(" && compares(tokens[end - 2])) --end;
  if (end == 0 || !compares(tokens[end - 1])) return std::nullopt;
  while (end > 0 && compares(tokens[end - 1])) --end;
  std::string expression;
  for (int depth = 0; end > 0; --end) {
    const std::string_view token = tokens[end - 1];
    if (depth == 0 &&
        is_one_of(fold_case(token), "( , where and or not on when having select then else"))
      break;
    depth += (token == ")") - (token == "(");
    if (token == "." && end > 1) {
      --end;
    } else {
      expression.insert(0, std::string(token) + (token == "|" || expression.empty() ? "" : " "));
    }
  }
  return expression;
}

}  // namespace

std::vector<Literal> literals_of_query(std::string_view sql) {
  const std::vector<std::string_view> tokens = tokens_of(sql);
  std::vector<Literal> literals;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view token = tokens[i];
    if (!is_a_value(token)) continue;
    const auto begin = static_cast<size_t>(token.data() - sql.data());
    Literal literal{Span{begin, begin + token.size()},
                    parse_number(token) ? Literal::Kind::Number : Literal::Kind::String};
    const bool is_quoted = token[0] == '\'' && token.size() > 1;
    for (size_t at = is_quoted; at < token.size() - is_quoted; at += token[at] == '\'' ? 2 : 1)
      literal.text += token[at];
    const std::optional<std::string> compared = compared_by(std::span(tokens).first(i));
    if ((i > 0 && is_arithmetic(tokens[i - 1])) ||
        (i + 1 < tokens.size() && is_arithmetic(tokens[i + 1]))) {
      literal.role = Literal::Role::Operand;
    } else if (compared) {
      literal.role = Literal::Role::Named;
      literal.name = *compared;
    }
    literals.push_back(std::move(literal));
  }
  return literals;
}

std::vector<Column> columns_holding(Dataset& data, std::string_view text, std::string_view compared,
                                    const std::set<Column>& read) {
  std::set<Column> own;
  for (const Column& column : read) {
    const Column computed{column.table, std::string(compared)};
    if (!compared.empty() && data.has(computed)) own.insert(computed);
  }
  if (own.empty()) own = read;
  std::set<Column> holding = own;
  std::erase_if(holding, [&](const Column& column) { return !data.holds(column, text); });
  // A state that has no lake is still a state, though only another table says so.
  if (!holding.empty()) own = holding;
  for (const Column& other : data.columns()) {
    const auto is_part = [&](const Column& column) {
      return data.includes(other, column) && !data.includes(column, other, 1);
    };
    if (data.holds(other, text) && std::ranges::any_of(own, is_part)) holding.insert(other);
  }
  return {holding.begin(), holding.end()};
}

}  // namespace kvgraft::knowledge
