#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "base/text.h"
#include "chat/jinja/lexer.h"
#include "chat/jinja/syntax.h"

namespace kvgraft::chat::jinja {
namespace {

using Is = Lexeme::Kind;
using Op = Expression::Kind;
using Words = std::initializer_list<std::string_view>;

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr int kMaxNesting = 200;

Expression literal(Value value) { return {.value = std::move(value)}; }

void add_operand(Expression& parent, Expression operand) {
  // A chain such as `a + b + ...` grows the tree without any recursion here.
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxNesting) fail(ErrorKind::InvalidInput, "an expression is too long");
  parent.operands.push_back(std::move(operand));
}

template <class... Operands>
Expression node(Op kind, std::string name, Operands... operands) {
  Expression result{.kind = kind, .name = std::move(name)};
  (add_operand(result, std::move(operands)), ...);
  return result;
}

/// Recursive descent, with Jinja's precedence: each expression rule binds tighter than the last.
class Parser {
 public:
  explicit Parser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  Block run() {
    try {
      return block({});
    } catch (const Error& error) {
      fail(ErrorKind::InvalidInput, "{} at line {}", error.what(), peek().line);
    }
  }

 private:
  /// Reads up to the name of one of the tags `enders`, or with none to the end.
  Block block(Words enders) {
    Block statements;
    while (peek().kind != Is::End) {
      const Lexeme& opener = next();
      if (opener.kind == Is::OpenStatement && at(enders)) return statements;
      Statement& statement = statements.emplace_back(Statement{.line = opener.line});
      if (opener.kind == Is::Data) {
        statement.expressions.push_back(literal(markup(opener.text)));
        continue;
      }
      if (opener.kind == Is::OpenOutput) {
        statement.expressions.push_back(tuple());
      } else {
        tag(statement);
      }
      expect(Is::Close, "the end of the tag");
    }
    if (enders.size() != 0) unexpected(*std::rbegin(enders));
    return statements;
  }

  /// Closes the current tag, and reads the block that follows it.
  Block body(Words enders) {
    expect(Is::Close, "the end of the tag");
    return block(enders);
  }

  Block body_until(std::string_view ender) {
    Block statements = body({ender});
    next();
    return statements;
  }

  void tag(Statement& statement) {
    const Nesting nesting(depth_, kMaxNesting);
    if (accept("if")) return if_tag(statement);
    if (accept("for")) return for_tag(statement);
    if (accept("set")) return set_tag(statement);
    if (accept("macro")) return macro_tag(statement);
    if (accept("filter")) return filter_tag(statement);
    if (accept("break")) {
      statement.kind = Statement::Kind::Break;
    } else if (accept("continue")) {
      statement.kind = Statement::Kind::Continue;
    } else if (accept("generation")) {  // Marks the assistant's tokens for training.
      statement.kind = Statement::Kind::Group;
      statement.body = body_until("endgeneration");
    } else {
      unexpected("a supported tag");
    }
  }

  void if_tag(Statement& statement) {
    const Nesting nesting(depth_, kMaxNesting);
    statement.kind = Statement::Kind::If;
    statement.expressions.push_back(disjunction());
    statement.body = body({"elif", "else", "endif"});
    const Lexeme& ender = next();
    if (ender.text == "elif")
      if_tag(statement.otherwise.emplace_back(Statement{.line = ender.line}));
    if (ender.text == "else") statement.otherwise = body_until("endif");
  }

  void for_tag(Statement& statement) {
    statement.kind = Statement::Kind::For;
    statement.names = targets();
    expect("in");
    statement.expressions.push_back(disjunction());
    if (accept("if")) statement.expressions.push_back(expression());
    statement.body = body({"else", "endfor"});
    if (next().text == "else") statement.otherwise = body_until("endfor");
  }

  void set_tag(Statement& statement) {
    statement.kind = Statement::Kind::Set;
    statement.names = targets();
    if (statement.names.size() == 1 && accept(".")) {
      statement.name = std::exchange(statement.names[0], name());
    }
    if (accept("=")) {
      statement.expressions.push_back(tuple());
    } else {
      statement.body = body_until("endset");
    }
  }

  /// As if the body were set to a variable, and that written through the filters.
  void filter_tag(Statement& statement) {
    const std::string text = "the filtered text";
    Expression value = node(Op::Variable, text);
    do value = filter(std::move(value));
    while (accept("|"));
    statement.kind = Statement::Kind::Group;
    statement.body.push_back({.kind = Statement::Kind::Set,
                              .line = statement.line,
                              .names = {text},
                              .body = body_until("endfilter")});
    statement.body.push_back({.line = statement.line, .expressions = {std::move(value)}});
  }

  void macro_tag(Statement& statement) {
    statement.kind = Statement::Kind::Macro;
    statement.name = name();
    expect("(");
    while (!accept(")")) {
      statement.names.push_back(name());
      statement.expressions.push_back(accept("=") ? expression() : Expression());
      if (!at({")"})) expect(",");
    }
    statement.body = body_until("endmacro");
  }

  std::vector<std::string> targets() {
    const bool parenthesized = accept("(");
    std::vector<std::string> names = {name()};
    while (accept(",")) names.push_back(name());
    if (parenthesized) expect(")");
    return names;
  }

  Expression tuple() {
    Expression first = expression();
    if (!at({","})) return first;
    Expression items = node(Op::List, "", std::move(first));
    while (accept(",") && peek().kind != Is::Close && !at({")"})) add_operand(items, expression());
    return items;
  }

  Expression expression() {
    const Nesting nesting(depth_, kMaxNesting);
    Expression value = disjunction();
    while (accept("if")) {
      Expression condition = disjunction();
      value = node(Op::Conditional, "", std::move(condition), std::move(value),
                   accept("else") ? expression() : Expression());
    }
    return value;
  }

  Expression disjunction() { return chain(Op::Or, {"or"}, &Parser::conjunction); }
  Expression conjunction() { return chain(Op::And, {"and"}, &Parser::negation); }

  Expression negation() {
    const Nesting nesting(depth_, kMaxNesting);
    return accept("not") ? node(Op::Not, "", negation()) : comparison();
  }

  Expression comparison() {
    Expression left = sum();
    if (at({"not"}) && peek(1).text == "in") {
      position_ += 2;
      return node(Op::Not, "", node(Op::Binary, "in", std::move(left), sum()));
    }
    std::optional<Expression> result;
    while (at({"==", "!=", "<", "<=", ">", ">=", "in"})) {  // `a < b < c` is `a < b and b < c`.
      const std::string symbol = next().text;
      Expression right = sum();
      Expression link = node(Op::Binary, symbol, std::move(left), right);
      result = result ? node(Op::And, "", std::move(*result), std::move(link)) : std::move(link);
      left = std::move(right);
    }
    return result ? std::move(*result) : std::move(left);
  }

  Expression sum() { return chain(Op::Binary, {"+", "-"}, &Parser::concatenation); }
  Expression concatenation() { return chain(Op::Binary, {"~"}, &Parser::product); }
  Expression product() { return chain(Op::Binary, {"*", "/", "//", "%"}, &Parser::power); }
  Expression power() { return chain(Op::Binary, {"**"}, &Parser::filtered); }

  Expression chain(Op kind, Words operators, Expression (Parser::*operand)()) {
    Expression left = (this->*operand)();
    while (at(operators)) {
      const std::string symbol = next().text;
      left = node(kind, symbol, std::move(left), (this->*operand)());
    }
    return left;
  }

  Expression filtered() {
    Expression value = signed_term();
    while (at({"|", "is"})) {
      value = next().text == "is" ? test(std::move(value)) : filter(std::move(value));
    }
    return value;
  }

  Expression filter(Expression input) {
    Expression result = node(Op::Filter, name(), std::move(input));
    if (accept("(")) arguments(result);
    return result;
  }

  Expression test(Expression input) {
    const bool negated = accept("not");
    Expression result = node(Op::Test, name(), std::move(input));
    const Is kind = peek().kind;
    if (accept("(")) {
      arguments(result);
    } else if (kind == Is::String || kind == Is::Number || at({"[", "{"}) ||
               (kind == Is::Name && !at({"else", "or", "and", "if", "is", "in", "not"}))) {
      add_operand(result, postfix());
    }
    return negated ? node(Op::Not, "", std::move(result)) : std::move(result);
  }

  Expression signed_term() {
    if (!at({"-", "+"})) return postfix();
    const Nesting nesting(depth_, kMaxNesting);
    const std::string symbol = next().text;
    return node(Op::Binary, symbol, literal(count(0)), signed_term());
  }

  Expression postfix() {
    Expression value = primary();
    while (true) {
      if (accept(".")) {
        value = peek().kind == Is::Number ? node(Op::Index, "", std::move(value), number())
                                          : node(Op::Attribute, name(), std::move(value));
      } else if (accept("[")) {
        value = subscript(std::move(value));
      } else if ((value.kind == Op::Variable || value.kind == Op::Attribute) && accept("(")) {
        value.kind = value.kind == Op::Variable ? Op::Call : Op::Method;
        arguments(value);
      } else {
        return value;
      }
    }
  }

  Expression subscript(Expression object) {
    const auto bound = [this] { return at({":", "]"}) ? literal(None()) : expression(); };
    Expression result = node(Op::Index, "", std::move(object), bound());
    if (accept(":")) {
      result.kind = Op::Slice;
      add_operand(result, bound());
      add_operand(result, accept(":") ? bound() : literal(None()));
    }
    expect("]");
    return result;
  }

  void arguments(Expression& call) {
    while (!accept(")")) {
      std::string keyword;
      if (peek(1).kind == Is::Symbol && peek(1).text == "=") {
        keyword = name();
        next();
      } else if (accept("**")) {
        keyword = "**";
      }
      add_operand(call, expression());
      call.operands.back().keyword = std::move(keyword);
      if (!at({")"})) expect(",");
    }
  }

  Expression primary() {
    if (peek().kind == Is::Number) return number();
    if (peek().kind == Is::String) {
      std::string joined;
      while (peek().kind == Is::String) joined += next().text;
      return literal(markup(joined));
    }
    if (accept("[")) return collection(Op::List, "]");
    if (accept("{")) return collection(Op::Dict, "}");
    if (accept("(")) {
      Expression inner = at({")"}) ? node(Op::List, "") : tuple();
      expect(")");
      return inner;
    }
    if (accept("true") || accept("True")) return literal(true);
    if (accept("false") || accept("False")) return literal(false);
    if (accept("none") || accept("None")) return literal(None());
    return node(Op::Variable, expect(Is::Name, "an expression"));
  }

  Expression collection(Op kind, std::string_view closer) {
    Expression result = node(kind, "");
    while (!accept(closer)) {
      add_operand(result, expression());
      if (kind == Op::Dict) {
        expect(":");
        add_operand(result, expression());
      }
      if (!at({closer})) expect(",");
    }
    return result;
  }

  Expression number() {
    const std::string_view digits = next().text;
    int64_t integer = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), integer);
    if (end == digits.end() && error == std::errc()) return literal(integer);
    double real = 0;
    std::from_chars(digits.begin(), digits.end(), real);
    return literal(real);
  }

  const Lexeme& peek(size_t ahead = 0) const {
    return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
  }

  const Lexeme& next() {
    const Lexeme& lexeme = peek();
    ++position_;
    return lexeme;
  }

  bool at(Words words) const {
    return (peek().kind == Is::Name || peek().kind == Is::Symbol) &&
           std::ranges::find(words, peek().text) != words.end();
  }

  bool accept(std::string_view word) {
    if (!at({word})) return false;
    next();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) unexpected(fmt::format("'{}'", word));
  }

  const std::string& expect(Is kind, std::string_view description) {
    if (peek().kind != kind) unexpected(description);
    return next().text;
  }

  std::string name() { return expect(Is::Name, "a name"); }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    fail(ErrorKind::InvalidInput, "expected {} but found '{}'", wanted, excerpt(peek().text));
  }

  std::vector<Lexeme> lexemes_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace

Block parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    fail(ErrorKind::InvalidInput, "it is over the limit of {} MiB", kMaxSourceBytes >> 20);
  }
  return Parser(lex(source)).run();
}

}  // namespace kvgraft::chat::jinja
