#include "deposits/sql.h"

#include <algorithm>

#include "base/text.h"
#include "library/words.h"
#include "tables/sql_tokens.h"
#include "values/names.h"
#include "values/numbers.h"

namespace kvgraft::knowledge {
namespace {

bool is_a_value(std::string_view token) {
  return token[0] == '\'' || (token[0] == ':' && token != "::") || parse_number(token);
}

bool is_arithmetic(std::string_view token) { return is_one_of(token, "+ - * / %"); }

bool compares(std::string_view token) {
  return is_one_of(fold_case(token), "= < > ! is not like ilike glob in between");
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
  const std::vector<std::string_view> tokens = tables::tokens_of(sql);
  std::vector<Literal> literals;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view token = tokens[i];
    if (!is_a_value(token)) continue;
    const auto begin = static_cast<size_t>(token.data() - sql.data());
    Literal literal{Span{begin, begin + token.size()},
                    parse_number(token) ? Literal::Kind::Number : Literal::Kind::String};
    literal.text = tables::unquoted(token);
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
  for (const Column& other : data.searchable_columns()) {
    const auto is_it = [&](const Column& column) {
      return column.table == other.table && fold_case(tables::unquoted(column.expression)) ==
                                                fold_case(tables::unquoted(other.expression));
    };
    if (std::ranges::any_of(own, is_it)) continue;
    const auto is_part = [&](const Column& column) {
      return data.includes(other, column) && !data.includes(column, other, 1);
    };
    if (data.holds(other, text) && std::ranges::any_of(own, is_part)) holding.insert(other);
  }
  // Their lists of values are made now, and not while someone waits for an answer.
  const Folded nothing("");
  NameFinder finder(nothing);
  for (const Column& column : data.typed_tables().empty() ? std::set<Column>() : holding)
    data.offer_texts(column, finder);
  return {holding.begin(), holding.end()};
}

}  // namespace kvgraft::knowledge
