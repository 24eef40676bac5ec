#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/edits.h"
#include "kvgraft/json.h"
#include "sandbox/sandbox.h"

namespace kvgraft::knowledge {

/// A value that is written out in a program or a query.
struct Literal {
  /// A Date is the numbers of `date(2024, 3, 15)`, and a List is one that is given a name. What
  /// they hold is listed too.
  enum class Kind { Number, String, Date, List };
  enum class Role {
    Named,    ///< A program gives it a name; a query compares something with it.
    Operand,  ///< It stands in arithmetic.
    Other,
  };

  Span span;
  Kind kind = Kind::Number;
  std::string text;  ///< With its sign and without its quotes. A date's is in ISO form.
  Role role = Role::Other;
  std::string name;  ///< That name, or the expression that it is compared with.
};

/// What a program's syntax tree shows.
struct Analysis {
  std::string error;                           ///< Empty if it parses.
  std::vector<Literal> literals;               ///< In source order.
  std::vector<std::vector<std::string>> keys;  ///< The strings that are keys, of each dictionary.
  std::vector<Span> operators;                 ///< Each +, -, * and / between two operands.
  std::vector<Edit> undo_roundings;            ///< Each undoes one `//` or `int`.
};

struct Tests {
  std::string source;
  std::string helpers;      ///< If this is Python, the tests may use what it defines in full.
  std::string entry_point;  ///< The function that `check(candidate)` is given.
};

struct Outcome {
  std::string output;
  std::string error;  ///< Empty on success.
  bool timed_out = false;
  /// Set if a test failed: the name of what it raised. Unlike `error`, it tells nothing of the
  /// test.
  std::string raised;

  bool ok() const { return error.empty(); }
};

/// Runs one candidate, and variations of it, in a sandbox that starts on first use and again after
/// a crash. Runs can disturb later ones, so use a new Python for each candidate.
///
/// Starting a sandbox costs a hundred times what a line of arithmetic does. So one that has run
/// nothing but plain arithmetic is handed on to the next Python, and any other to the next of its
/// `Limits::family`.
class Python {
 public:
  explicit Python(Limits limits = {}) : limits_(std::move(limits)) {}
  ~Python();

  /// Runs nothing, and is never answered by a process that a program could have subverted.
  Analysis analyse(std::string_view source);

  Outcome run(std::string_view source);

  /// Runs tests twice, and both runs must pass. The first is in a second sandbox, from which they
  /// call into `source`, so that it cannot fake a pass. The other is beside it, as in plain Python.
  Outcome test(std::string_view source, const Tests& tests);

  /// Whether two expressions are equal in value, judged as `analyse` is. The output is "equal" if
  /// so.
  Outcome compare(std::string_view expected, std::string_view actual);

 private:
  Outcome test_apart(Json job);
  Outcome execute(std::string_view source, std::string_view module);
  /// The reply, or a null after dropping the sandbox and describing its end in `outcome`.
  Json request(const Json& job, Outcome& outcome);
  void record_end(const Sandbox& sandbox, std::string_view who, Outcome& outcome) const;

  Limits limits_;
  std::unique_ptr<Sandbox> sandbox_;
  bool tainted_ = false;  // Whether the sandbox has run a program that could have subverted it.
};

}  // namespace kvgraft::knowledge
