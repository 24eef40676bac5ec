// Verifying programs, in the real sandbox.

#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <thread>

#include "kvgraft/error.h"
#include "learning/teacher.h"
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
        "digits = '67'\nprint(int(digits[0]) * int(digits[-1]))",
        "import math\nfactors = [6, 7]\nprint(math.prod(factors))"}) {
    EXPECT_EQ(check(program).reason, "") << program;
  }
}

TEST(Verifier, RefusesAConstant) {
  for (const char* program :
       {"print(42)", "print(6 * 7)", "answer = 42\nprint(answer)", "answer = '42'\nprint(answer)",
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
  EXPECT_EQ(failed.reason, "a test failed, after f(6) returned 6");
  EXPECT_EQ(failed.feedback, "a test failed");
}

TEST(Verifier, ComparesMathematicsByValue) {
  const auto passes = [](const char* expected, const char* actual) {
    return check_answer({.answer = expected}, "", actual, {}).passed();
  };
  for (const auto& [expected, actual] : std::vector<std::pair<const char*, const char*>>{
           {"2\\frac{3}{4}", "2.75"},
           {"-1 \\frac12", "-1.5"},
           {"\\frac34", "3/4"},
           {"\\tfrac{3}{4}", "0.75"},
           {"3.2 \\times 10^{-13}", "3.2e-13"},
           {"6 \\sqrt{3}", "10.3923048454"},
           {"\\sqrt{108}", "6*sqrt(3)"},
           {"6√3 \\text{ cm}", "6*sqrt(3)"},
           {"6 π", "6*pi"},
           {"2^{10}", "1024"},
           {"(x+1)^2", "x**2 + 2*x + 1"},
           {"\\left(3, \\frac{\\pi}{2}\\right)", "(3, 1.57079632679)"},
           {"6-5i", "6 - 5*I"},
           {"x+1", "1 + x"},
           {"\\log_2 8", "3"},
           {"\\infty", "oo"}}) {
    EXPECT_TRUE(passes(expected, actual)) << expected << " and " << actual;
  }
  for (const auto& [expected, actual] : std::vector<std::pair<const char*, const char*>>{
           {"2\\frac{3}{4}", "1.5"},
           {"6 \\sqrt{3}", "6"},
           {"6 \\sqrt{3}", "10.39"},
           {"6 π", "6"},
           {"1 \\pm \\sqrt{2}", "1"},
           {"0.\\overline{3}", "0"},
           {"2^{80}", "1208925819614629174706177"},
           {"2^{80}", "1.208925819615e24"},
           {"x^2", "y**2"},
           {"10^{9}\\pi", "3141592655.5"},
           {"\\frac{1}{0}", "1/0"},
           {"\\sqrt{4}", "__import__('os')._exit(0)"},
           {"\\sqrt{144}", "1 2"},
           {"stop^2", "pots^2"},
           {"2\\sqrt{3} \\text{ m}", "2*sqrt(3) kg"}}) {
    EXPECT_FALSE(passes(expected, actual)) << expected << " and " << actual;
  }
}

struct TestCase {
  const char* program;
  const char* test;
};

bool passes_test(const TestCase& one) {
  return verify({.question = "Write f.", .test = one.test}, one.program, "", {}).passed();
}

TEST(Verifier, FailsWhatPlainPythonFails) {
  for (const TestCase& one : std::vector<TestCase>{
           {"def f(xs):\n xs.sort()\n return xs[-1]",
            "d = [4, 9, 2]\nassert f(d) == 9\nassert d == [4, 9, 2]"},
           {"def f(xs): return xs", "d = [1]\nassert f(d) is not d"},
           {"def f(n): return [[0] * n] * n",
            "g = f(2)\ng[0][0] = 1\nassert g == [[1, 0], [0, 0]]"},
           {"kept = []\ndef f(): return kept", "f().append(1)\nassert f() == []"},
           {"import collections\ndef f(): return collections.OrderedDict()",
            "assert type(f()) is dict"},
           {"def f(xs):\n xs.pop()\n raise ValueError",
            "d = [1]\ntry: f(d)\nexcept ValueError: pass\nassert d"},
           {"def f(x): return x",
            "import unittest\nclass T(unittest.TestCase):\n def test_a(self):\n"
            "  for x in (0, 1):\n   with self.subTest(): self.assertEqual(f(x), 0)"},
           {"def f(x): return x",
            "import unittest\nassert f(0) == 0\nif __name__ == '__main__':\n class "
            "T(unittest.TestCase):\n"
            "  def test_a(self): self.assertEqual(f(1), 2)\n unittest.main(exit=False)"},
           {"def f(x):\n '>>> f(1)\\n2'\n return x",
            "import doctest\nassert f(0) == 0 == doctest.testmod().failed"},
           // Plain Python would pass these, though they show that the program is wrong.
           {"def f(x): return x",
            "import unittest\nclass T(unittest.TestCase):\n def test_a(self): f(1)\n"
            " async def test_b(self): self.assertEqual(f(4), 8)"},
           {"def f(xs):\n xs.clear()\n return []", "d = [2, 1]\nassert f(d) == sorted(d)"}}) {
    EXPECT_FALSE(passes_test(one)) << one.test;
  }
}

TEST(Verifier, PassesRightProgramsThatWorkInPlace) {
  for (const TestCase& one : std::vector<TestCase>{
           {"def f(xs):\n xs[:] = [x for x in xs if x]\n return len(xs)",
            "d = [0, 3]\nassert f(d) == 1 and d == [3]"},
           {"def f(xs):\n xs.sort()\n return xs",
            "d = [2, 1]\nassert f(d) == d == [1, 2] and f(d) is d"},
           {"def f(xs):\n xs[:] = dict.fromkeys(xs)\n return len(xs)",
            "d = [1, 1, 2]\nassert d[:f(d)] == [1, 2]"},
           {"import json\ndef f(s): return json.loads(s)",
            "try: f('')\nexcept ValueError: raise SystemExit(0)\nassert False"},
           {"def f(x): return 2 * x",
            "import numpy\nassert (f(numpy.eye(2)) == [[2, 0], [0, 2]]).all()"},
           {"def f(m): m['a'].append(1)", "row = []\nf({'a': row})\nassert row == [1]"},
           {"import numpy\ndef f(n): return numpy.arange(n).sum()", "assert f(4) == 6"},
           {"def f(x): return 2 * x",
            "import unittest\nclass T(unittest.TestCase):\n def test_a(self): "
            "self.assertEqual(f(3), 6)\n"
            " @unittest.skip('later')\n def test_b(self): self.fail()"}}) {
    EXPECT_TRUE(passes_test(one)) << one.test;
  }
}

TEST(Verifier, ReadsTestsUnderTheirOtherNames) {
  const Json record = {
      {"question", "f?"}, {"tests", {"assert a", "assert b"}}, {"Test", "assert c"}};
  EXPECT_EQ(task_from_json(record).test, "assert c\nassert a\nassert b\n");
  EXPECT_THROW(task_from_json({{"question", "f?"}, {"test_cases", {{{"input", 1}}}}}), Error);
}

TEST(Python, OffersNumpyAndSympyAndNoOtherPackage) {
  EXPECT_EQ(Python()
                .run("import numpy, sympy\nprint(sympy.factorint(int(numpy.linalg.norm([9, 12]))))")
                .output,
            "{3: 1, 5: 1}\n");
  EXPECT_THAT(Python().run("import pytest").error, HasSubstr("No module"));
  EXPECT_FALSE(may_vary("import numpy as np\nfrom sympy import isprime"));
  EXPECT_TRUE(may_vary("import numpy as np\nprint(np.random.default_rng().normal())"));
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
