// Verifying programs, in the real sandbox.

#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <thread>

#include "learning/solver.h"
#include "learning/verifier.h"
#include "sandbox/variation.h"

namespace kvgraft::knowledge {
namespace {

using testing::HasSubstr;
using testing::Not;

Verdict check(std::string_view program, const Limits& limits = {}) {
  return verify({.question = "What is 6 times 7?", .answer = "42"}, program, "", limits);
}

TEST(Verifier, PassesAMethod) {
  for (const char* program :
       {"a = 6\nb = 7\nprint(a * b)", "a, b = 6, 7\nprint('so')\nprint(a * b)",
        "def times(a, b):\n    return a * b\nprint(times(6, b=7))",
        "import math\nfactors = [6, 7]\nprint(math.prod(factors))"}) {
    EXPECT_EQ(check(program).reason, "") << program;
  }
}

TEST(Verifier, RefusesAConstant) {
  for (const char* program : {"print(42)", "print(6 * 7)", "answer = 42\nprint(answer)",
                              "a = 6\nb = 7\nprint(42 + 0 * a * b)"}) {
    EXPECT_THAT(check(program).reason, HasSubstr("prints a constant")) << program;
  }
  EXPECT_TRUE(
      verify({.question = "Capital of Peru?", .answer = "Lima"}, "print('Lima')", "", {}).passed());
}

TEST(Verifier, TakesAMarkdownQuestionForProse) {
  EXPECT_FALSE(is_code({.question = "# Sum\nImplement `def add(a, b)`.", .entry_point = "add"}));
  EXPECT_TRUE(is_code({.question = "# Sum\ndef add(a, b):", .entry_point = "add"}));
}

TEST(Verifier, DoesNotWaitForWhatACheckerLeavesRunning) {
  const Verdict verdict = ask_command("sleep 1000 & echo no; false", {}, "", "1", {});
  EXPECT_EQ(verdict.reason, "the checker refuses 1: no");
}

TEST(Verifier, KeepsTheExpectedAnswerFromTheSolver) {
  const Verdict wrong = check("a = 6\nb = 7\nprint(a + b)");
  EXPECT_THAT(wrong.reason, HasSubstr("prints 13, not 42"));
  EXPECT_THAT(wrong.feedback, Not(HasSubstr("42")));
  const Task tested{.question = "Write f.", .test = "assert f(6) == 42, 'expected 42'"};
  const Verdict failed = verify(tested, "def f(x): return x", "", {});
  EXPECT_EQ(failed.feedback, "a test failed, after f(6) returned 6");
}

TEST(Verifier, MakesATimeoutItsOwnVerdict) {
  for (const char* program :
       {"while True: pass", "import time\ntime.sleep(1000)",
        "import signal\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)\nprint(9 ** 9 ** 9)"}) {
    EXPECT_EQ(check(program, {.seconds = 0.3}).kind, Verdict::Kind::Timeout) << program;
  }
  EXPECT_EQ(check("print(1 / 0)").kind, Verdict::Kind::Fail);
  EXPECT_TRUE(check("a = 6\nprint(a * 7)").passed());
}

TEST(Teacher, GetsTheOpenAiKeyOnlyAtOpenAi) {
  unsetenv("KVGRAFT_TEACHER_KEY");
  setenv("OPENAI_API_KEY", "secret", 1);
  EXPECT_EQ(teacher_key("https://api.openai.com/v1"), "secret");
  for (const char* url : {"http://api.openai.com/v1", "https://api.openai.com.example/v1",
                          "https://api.openai.com@example/v1", "https://example/api.openai.com"}) {
    EXPECT_EQ(teacher_key(url), "") << url;
  }
  unsetenv("OPENAI_API_KEY");
}

TEST(Python, LetsNoCandidateChangeTheNext) {
  for (const char* program : {"import builtins\nbuiltins.abs = lambda x: 0",
                              "__builtins__['abs'] = int", "print.__self__.abs = int",
                              "setattr(getattr(print, '__self__'), 'abs', int)", "abs = int"}) {
    ASSERT_EQ(Python().run(program).error, "");
    EXPECT_EQ(Python().run("print(abs(-3))").output, "3\n") << program;
  }
}

TEST(Python, RunsOnThreadsThatComeAndGo) {
  for (int round = 0; round < 2; ++round) {
    std::array<std::jthread, 3> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        EXPECT_EQ(Python().run("print(6 * 7)").output, "42\n");
        EXPECT_EQ(Python().run("import decimal\nprint(decimal.Decimal(7))").output, "7\n");
      });
    }
  }
}

TEST(Python, CountsTheTimeThatItsLookupsCostUs) {
  const char* program = "import os\nwhile True: os.path.exists('/usr/lib' + '/../lib' * 500)";
  EXPECT_TRUE(Python({.seconds = 0.2}).run(program).timed_out);
}

TEST(Python, MayVaryUnlessItOnlyComputes) {
  for (const char* program :
       {"import time", "import math, random as r", "x = 1; import secrets", "if 1: import uuid",
        "from os.path import getmtime", "import math, \\\n  time", "__import__('time')",
        "from datetime import date\nprint(f'{date.today()}')",
        "import datetime as d\nprint(d.datetime.now())"}) {
    EXPECT_TRUE(may_vary(program)) << program;
  }
  for (const char* program : {"time = 3\nprint(time)", "# import duty\nimport_tax = 2",
                              "import math  # not, time", "from collections.abc import Set",
                              "from datetime import date, time\ntoday = date(2024, 1, 2)"}) {
    EXPECT_FALSE(may_vary(program)) << program;
  }
}

TEST(Python, KeepsASandboxThatAProgramCouldSubvertForThatProgramAlone) {
  const char* counts =
      "import builtins\nbuiltins.n = getattr(builtins, 'n', 0) + 1\nprint(builtins.n)";
  EXPECT_EQ(Python({.family = "one"}).run(counts).output, "1\n");
  EXPECT_EQ(Python({.family = "other"}).run(counts).output, "1\n");
  EXPECT_EQ(Python().run(counts).output, "1\n");
  std::jthread([&] { EXPECT_EQ(Python({.family = "one"}).run(counts).output, "2\n"); }).join();
  EXPECT_EQ(Python({.family = "one"}).run(counts).output, "3\n");
}

}  // namespace
}  // namespace kvgraft::knowledge
