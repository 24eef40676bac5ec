#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/json.h"
#include "sandbox/sandbox.h"

namespace kvgraft::knowledge {

/// Bytes of a program's source.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

struct Edit {
  Span span;
  std::string text;
};

/// A number that a program gives a name. Its sign is not part of it.
struct Parameter {
  std::string name;
  std::string text;
  double value = 0;
  Span span;
};

/// A string that a program could be given in place of another, or the numbers of `date(y, m, d)`.
struct TextConstant {
  std::string value;        ///< A date's is in ISO form.
  bool is_named = false;    ///< It is assigned to a variable.
  std::vector<Span> spans;  ///< One for a string, and three for a date.
};

/// What a program's syntax tree shows.
struct Analysis {
  std::string error;                  ///< Empty if it parses.
  std::vector<Parameter> parameters;  ///< In source order.
  std::vector<Parameter> operands;    ///< Numbers inside arithmetic, named after its result.
  std::vector<std::string> literals;  ///< Every constant that is no parameter and not in `texts`.
  std::vector<Span> operators;        ///< Each +, -, * and / between two operands.
  std::vector<Edit> undo_roundings;   ///< Each undoes one `//`, `int`, `ceil`, `:.2f` or the like.
  std::vector<TextConstant> texts;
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

  bool ok() const { return error.empty(); }
};

/// Runs one candidate, and variations of it, in a sandbox that starts on first use and again after
/// a crash. Runs can disturb later ones, so use a new Python for each candidate.
///
/// Starting a sandbox costs a hundred times what a line of arithmetic does. So one that has run
/// nothing but plain arithmetic is handed on to the thread's next Python.
class Python {
 public:
  explicit Python(Limits limits = {}) : limits_(std::move(limits)) {}
  ~Python();

  /// Runs nothing, and is never answered by a process that a program could have subverted.
  Analysis analyse(std::string_view source);

  Outcome run(std::string_view source);

  /// Runs tests in a second sandbox, from which they call into `source`.
  Outcome test(std::string_view source, const Tests& tests);

 private:
  Outcome execute(std::string_view source, std::string_view module);
  /// The reply, or a null after dropping the sandbox and describing its end in `outcome`.
  Json request(const Json& job, Outcome& outcome);
  void record_end(const Sandbox& sandbox, std::string_view who, Outcome& outcome) const;

  Limits limits_;
  std::unique_ptr<Sandbox> sandbox_;
  bool tainted_ = false;  // Whether the sandbox has run a program that could have subverted it.
};

/// `source` with the given spans replaced. They must not overlap.
std::string edited(std::string_view source, std::vector<Edit> edits);

}  // namespace kvgraft::knowledge
