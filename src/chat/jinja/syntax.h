#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "chat/jinja/value.h"

namespace kvgraft::chat::jinja {

struct Expression {
  enum class Kind {
    Literal,      ///< `value`
    Variable,     ///< `name`
    List,         ///< The items. Tuples are lists.
    Dict,         ///< Keys and values, alternating.
    Attribute,    ///< The object; `name`.
    Index,        ///< The object and the key.
    Slice,        ///< The object, start, stop and step.
    Call,         ///< `name`; the arguments.
    Method,       ///< The object, then the arguments; `name`.
    Filter,       ///< The input, then the arguments; `name`.
    Test,         ///< The input, then the arguments; `name`.
    Binary,       ///< Both sides; `name` is the operator.
    And,          ///< Both sides.
    Or,           ///< Both sides.
    Not,          ///< The operand.
    Conditional,  ///< The condition, the value if true, and the value if false.
  };

  Kind kind = Kind::Literal;
  std::string name;
  std::vector<Expression> operands;
  Value value;
  std::string keyword;  ///< On an argument: its name if it has one, or "**".
  int height = 1;
};

struct Statement {
  enum class Kind {
    Output,  ///< Writes `expressions[0]`.
    If,      ///< Runs `body` or `otherwise`, by `expressions[0]`.
    For,     ///< Binds `names` to the items of `expressions[0]` that pass `expressions[1]`.
    Set,     ///< Binds `names` to `expressions[0]`, or else to what `body` writes.
    Macro,   ///< Defines `name` as `body`, with the parameters `names` and their defaults.
    Group,   ///< Runs `body` in a scope of its own.
    Break,
    Continue,
  };

  Kind kind = Kind::Output;
  int line = 0;
  std::string name;  ///< For Set, the namespace that holds the target, if any.
  std::vector<std::string> names;
  std::vector<Expression> expressions;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

using Block = std::vector<Statement>;

/// Parses the Jinja of chat templates: no inheritance, imports, `call` or `raw`.
/// Throws InvalidInput, naming the line.
Block parse(std::string_view source);

/// Counts one level of recursion while it lives, and throws rather than exhaust the stack.
class Nesting {
 public:
  Nesting(int& depth, int limit) : depth_(depth) {
    if (depth_ >= limit) fail(ErrorKind::InvalidInput, "nesting is deeper than {} levels", limit);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

}  // namespace kvgraft::chat::jinja
