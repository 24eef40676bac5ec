#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "deposits/checks.h"
#include "kvgraft/knowledge.h"
#include "sandbox/python.h"

namespace kvgraft::knowledge {

struct Verdict {
  enum class Kind { Pass, Fail, Timeout };

  Kind kind = Kind::Fail;
  std::string answer;    ///< What the program printed; the program itself if only tests check it.
  std::string reason;    ///< Why it did not pass, for the user.
  std::string feedback;  ///< The same for a solver: it tells nothing of the answer or the tests.
  Checks checks;         ///< Those that ran. The first failure ends them.
  /// It failed only as it names no value: it did compute its answer, as a search does.
  bool is_worked_out = false;

  bool passed() const { return kind == Kind::Pass; }
};

/// Checks `program`, or the task's `sql` if it has that, against all that applies of the task's
/// answer, its tests and the user's `command`. Every comparison is made outside the program's
/// process. A program that prints a constant fails, unless it `may_be_constant`.
Verdict verify(const Task& task, std::string_view program, std::string_view command,
               const Limits& limits, bool may_be_constant = false);

/// Compares `answer` with the task's, by SymPy in the sandbox where that takes more than reading a
/// number. `what` opens the reason, as in "the program prints".
Verdict check_answer(const Task& task, std::string_view what, std::string_view answer,
                     const Limits& limits);

/// `task` with the answer and tests of `other` that it lacks.
Task with_checks_of(const Task& other, Task task);

/// Runs the user's own checker, unsandboxed, with the question, program and answer as JSON on its
/// standard input. Exit code 0 is a pass. Throws InvalidInput if the command cannot be run.
Verdict ask_command(std::string_view command, const Task& task, std::string_view program,
                    std::string_view answer, const Limits& limits);

/// Whether the question is the start of a Python file, which a solution continues.
bool is_code(const Task& task);

/// `program` as a file that stands alone: behind the question, if that is code which it lacks.
std::string whole_program(const Task& task, std::string_view program);

/// Checks a deposit's record again, in the sandbox; a document's passes. Returns why it fails, or
/// nothing. A deposit that only a user's own command had checked is merely run. Throws
/// Unavailable if there is no sandbox.
std::optional<std::string> verify_record(const Json& record);

}  // namespace kvgraft::knowledge
