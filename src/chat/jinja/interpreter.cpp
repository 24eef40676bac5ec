#include "chat/jinja/interpreter.h"

#include <deque>

#include "chat/jinja/builtins.h"
#include "chat/jinja/print.h"

namespace kvgraft::chat::jinja {
namespace {

using Op = Expression::Kind;

constexpr int kMaxDepth = 1000;
constexpr size_t kMaxSteps = 20'000'000;
constexpr size_t kBytesPerStep = 64;
constexpr size_t kStepsPerNamespace = 16;  // Each lives until the end.

struct Scope {
  const Scope* parent = nullptr;
  Bindings variables;
};

enum class Flow { Next, Break, Continue };

bool is_message(const Value& value) {
  return value.dict() != nullptr && value.attribute("role").is_defined();
}

/// Binds one name to `value`, or several to its items.
void bind_names(const std::vector<std::string>& names, const Value& value, Bindings& target) {
  if (names.size() == 1) return target.set(names[0], value);
  const auto items = value.items();
  if (items->size() != names.size()) {
    fail(ErrorKind::InvalidInput, "cannot unpack {} values into {}", items->size(), names.size());
  }
  for (size_t i = 0; i < names.size(); ++i) target.set(names[i], (*items)[i]);
}

class Interpreter {
 public:
  Interpreter(const Dict& globals, const std::tm& now) : globals_(globals), now_(now) {}

  Output run(const Block& program) {
    try {
      execute(program, root_, output_.text);
    } catch (const Error& error) {
      fail(ErrorKind::InvalidInput, "{} at line {}", error.what(), line_);
    }
    return std::move(output_);
  }

 private:
  Flow execute(const Block& block, Scope& scope, Text& out) {
    const Nesting nesting(depth_, kMaxDepth);
    for (const Statement& statement : block) {
      line_ = statement.line;
      spend(1);
      if (const Flow flow = execute(statement, scope, out); flow != Flow::Next) return flow;
    }
    return Flow::Next;
  }

  Flow execute(const Statement& statement, Scope& scope, Text& out) {
    switch (statement.kind) {
      case Statement::Kind::Output:
        out.append(to_text(charge(evaluate(statement.expressions[0], scope))));
        break;
      case Statement::Kind::If: {
        const bool passed = evaluate(statement.expressions[0], scope).truthy();
        return execute(passed ? statement.body : statement.otherwise, scope, out);
      }
      case Statement::Kind::For:
        return loop(statement, scope, out);
      case Statement::Kind::Set:
        assign(statement, scope);
        break;
      case Statement::Kind::Macro:
        scope.variables.set(statement.name, &statement);
        break;
      case Statement::Kind::Group: {
        Scope inner{&scope};
        return execute(statement.body, inner, out);
      }
      case Statement::Kind::Break:
        return Flow::Break;
      case Statement::Kind::Continue:
        return Flow::Continue;
    }
    return Flow::Next;
  }

  Flow loop(const Statement& statement, const Scope& scope, Text& out) {
    const auto items = loop_items(statement, scope);
    if (items->empty()) {
      Scope inner{&scope};
      return execute(statement.otherwise, inner, out);
    }
    const bool over_turns = !in_turn_ && &out == &output_.text && is_message((*items)[0]);
    if (over_turns) in_turn_ = true;
    Flow flow = Flow::Next;
    for (size_t i = 0; i < items->size() && flow != Flow::Break; ++i) {
      spend(1);
      if (over_turns) output_.turn_edges.push_back(out.size());
      Scope inner{&scope};
      inner.variables.set("loop", Loop{items, i});
      bind_names(statement.names, (*items)[i], inner.variables);
      flow = execute(statement.body, inner, out);
    }
    if (over_turns) {
      output_.turn_edges.push_back(out.size());
      in_turn_ = false;
    }
    return Flow::Next;
  }

  std::shared_ptr<const List> loop_items(const Statement& statement, const Scope& scope) {
    const Value source = evaluate(statement.expressions[0], scope);
    auto items = source.items();
    if (source.list() == nullptr) spend(items->size());
    if (statement.expressions.size() == 1) return items;
    auto kept = std::make_shared<List>();
    for (const Value& item : *items) {
      Scope inner{&scope};
      bind_names(statement.names, item, inner.variables);
      if (evaluate(statement.expressions[1], inner).truthy()) kept->push_back(item);
    }
    return kept;
  }

  void assign(const Statement& statement, Scope& scope) {
    const Value value = statement.expressions.empty() ? capture(statement.body, Scope{&scope})
                                                      : evaluate(statement.expressions[0], scope);
    if (statement.name.empty()) return bind_names(statement.names, value, scope.variables);
    const Value owner = look_up(statement.name, scope);
    if (owner.get<Namespace*>() == nullptr) {
      fail(ErrorKind::InvalidInput, "'{}' is not a namespace", statement.name);
    }
    bind_names(statement.names, value, **owner.get<Namespace*>());
  }

  Value capture(const Block& block, Scope scope) {
    Text text;
    execute(block, scope, text);
    return text;
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    const Nesting nesting(depth_, kMaxDepth);
    spend(1);
    const auto operand = [&](size_t i) { return evaluate(expression.operands[i], scope); };
    switch (expression.kind) {
      case Op::Literal:
        return expression.value;
      case Op::Variable:
        return look_up(expression.name, scope);
      case Op::List:
        return List(arguments(expression, 0, scope).positional);
      case Op::Dict: {
        Dict dict;
        for (size_t i = 0; i < expression.operands.size(); i += 2) {
          dict.set(charge(operand(i)), operand(i + 1));
        }
        return dict;
      }
      case Op::Attribute:
        return operand(0).attribute(expression.name);
      case Op::Index:
        return charge_text(operand(0)).at(operand(1));
      case Op::Slice:
        return charge(apply_slice(charge_text(operand(0)), operand(1), operand(2), operand(3)));
      case Op::Call:
        return call(expression, scope);
      case Op::Method:
        if (expression.name == "append" || expression.name == "pop")
          return change_list(expression, scope);
        [[fallthrough]];
      case Op::Filter:
        return transform(expression, operand(0), scope);
      case Op::Test:
        return apply_test(expression.name, operand(0), charge(arguments(expression, 1, scope)));
      case Op::Binary:
        return charge(apply_operator(expression.name, charge_text(operand(0)), charge(operand(1))));
      case Op::And:
      case Op::Or: {
        Value left = operand(0);
        return left.truthy() == (expression.kind == Op::And) ? operand(1) : left;
      }
      case Op::Not:
        return !operand(0).truthy();
      case Op::Conditional:
        return operand(operand(0).truthy() ? 1 : 2);
    }
    return {};
  }

  Value look_up(std::string_view name, const Scope& scope) const {
    for (const Scope* level = &scope; level != nullptr; level = level->parent) {
      if (const Value* value = level->variables.find(name)) return *value;
    }
    if (const Value* value = globals_.find(name)) return *value;
    // Templates ask `strftime_now is defined` before they call it.
    return is_function(name) ? Value(true) : Value();
  }

  Arguments arguments(const Expression& call, size_t first, const Scope& scope) {
    Arguments result;
    for (size_t i = first; i < call.operands.size(); ++i) {
      const Expression& operand = call.operands[i];
      if (operand.keyword.empty()) {
        result.positional.push_back(evaluate(operand, scope));
      } else if (operand.keyword == "**") {
        const Dict& spread = spread_.emplace_back(charge(evaluate(operand, scope))).as_dict();
        for (const auto& [key, value] : spread) result.named.set(key.as_text().bytes(), value);
      } else {
        result.named.set(operand.keyword, evaluate(operand, scope));
      }
    }
    return result;
  }

  Value transform(const Expression& call, const Value& input, const Scope& scope) {
    const Arguments given = arguments(call, 1, scope);
    const auto apply = call.kind == Op::Filter ? apply_filter : call_method;
    // These do not walk their input, and templates use them on all messages for each message.
    if (call.name == "length" || call.name == "get" || call.name == "default") {
      return apply(call.name, charge_text(input), given);
    }
    return charge(apply(call.name, charge(input), charge(given)));
  }

  /// Values are immutable, so a list can change only as a namespace's member, which is set anew.
  Value change_list(const Expression& call, const Scope& scope) {
    const Expression& member = call.operands[0];
    const Value owner =
        member.kind == Op::Attribute ? evaluate(member.operands[0], scope) : Value();
    if (owner.get<Namespace*>() == nullptr)
      fail(ErrorKind::InvalidInput, "only a namespace's list can {}", call.name);
    const Value old = charge(owner.attribute(member.name));
    const Value argument = arguments(call, 1, scope).get(0, "", int64_t{-1});
    std::vector<Value> items(old.as_list().begin(), old.as_list().end());
    Value result = None();
    if (call.name == "append") {
      items.push_back(argument);
    } else if (result = old.at(argument.as_integer()); result.is_defined()) {
      items.erase((argument.as_integer() < 0 ? items.end() : items.begin()) +
                  argument.as_integer());
    }
    (*owner.get<Namespace*>())->set(member.name, List(std::move(items)));
    return result;
  }

  Value call(const Expression& call, const Scope& scope) {
    const Arguments given = arguments(call, 0, scope);
    const Value callee = look_up(call.name, scope);
    if (const auto* macro = callee.get<const Statement*>()) return expand(**macro, given);
    if (call.name != "namespace") return charge(call_function(call.name, given, now_));
    spend(kStepsPerNamespace);
    return &namespaces_.emplace_back(Namespace{given.named});
  }

  /// A macro sees its parameters and the template's top level, not its caller's variables.
  Value expand(const Statement& macro, const Arguments& given) {
    Scope scope{&root_};
    for (size_t i = 0; i < macro.names.size(); ++i) {
      const std::string& name = macro.names[i];
      const bool passed = i < given.positional.size() || given.named.find(name) != nullptr;
      scope.variables.set(name,
                          passed ? given.get(i, name) : evaluate(macro.expressions[i], scope));
    }
    return capture(macro.body, std::move(scope));
  }

  void spend(size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) fail(ErrorKind::InvalidInput, "it took over {} steps", kMaxSteps);
  }

  /// Pays for walking or building a value.
  Value charge(Value value) {
    spend(value.weight() / kBytesPerStep);
    return value;
  }

  /// Pays for indexing, which walks a string but not a container.
  Value charge_text(Value value) {
    if (value.text() != nullptr) spend(value.weight() / kBytesPerStep);
    return value;
  }

  Arguments charge(Arguments given) {
    for (const Value& value : given.positional) charge(value);
    return given;
  }

  const Dict& globals_;
  std::tm now_;
  Scope root_;
  std::deque<Namespace> namespaces_;
  std::vector<Value> spread_;  ///< Owns the names of arguments passed with `**`.
  Output output_;
  bool in_turn_ = false;
  size_t steps_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

Output interpret(const Block& program, const Dict& globals, const std::tm& now) {
  return Interpreter(globals, now).run(program);
}

}  // namespace kvgraft::chat::jinja
