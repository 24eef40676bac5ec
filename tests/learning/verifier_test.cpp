// Verifying programs and rebinding them, in the real sandbox.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <random>
#include <thread>

#include "sandbox/variation.h"
#include "solutions/rebind.h"
#include "learning/solver.h"
#include "learning/verifier.h"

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

Solution solution_to(const std::string& question, const std::string& program,
                     const std::string& model = "") {
  const Task task{.question = question, .program = program};
  const std::string answer = verify(task, program, "", {}).answer;
  EXPECT_NE(answer, "") << program;
  return {.id = "it", .task = task, .answer = answer, .model = model};
}

Rebinding rebinding(const Solution& solution, std::string_view question) {
  return {solution, *pair_in_order({solution.task.question, {}, true}, {question, {}, true}), {}};
}

/// The new answer, or why there is none.
std::string rebind(const std::string& question, const std::string& program,
                   const std::string& variant, const std::string& model = "") {
  const Solution solution = solution_to(question, program, model);
  const Applied result = rebinding(solution, variant).run();
  return result.answer.value_or(result.explanation);
}

TEST(Rebinding, BindsByValueNotByOrder) {
  EXPECT_EQ(rebind("Take 4 from 9.", "b = 9\na = 4\nprint(b - a)", "Take 9 from 1,000."), "991");
  EXPECT_EQ(
      rebind("What is 20% of 50?", "rate = 0.2\nn = 50\nprint(rate * n)", "What is 35% of 20?"),
      "7");
  EXPECT_EQ(rebind("Add -4 to nine.", "a = -4\nb = 9\nprint(a + b)", "Add -6 to twenty-one."),
            "15");
  EXPECT_EQ(rebind("Take 4 from 9.", "def f(a, b): return b - a\nprint(f(4, 9))", "Take 1 from 7."),
            "6");
}

TEST(Rebinding, TakesEqualNumbersOnlyIfEveryReadingAgrees) {
  EXPECT_EQ(rebind("Add 5 to 5.", "a = 5\nb = 5\nprint(a + b)", "Add 3 to 8."), "11");
  EXPECT_THAT(rebind("Take 5 from 5.", "a = 5\nb = 5\nprint(b - a)", "Take 3 from 8."),
              HasSubstr("equal numbers"));
  EXPECT_THAT(
      rebind("Legs of 4 cows?", "cows = 4\nlegs = 4\nprint(cows * legs)", "Legs of 9 cows?"),
      HasSubstr("equal numbers"));
  // The order of the other parameters shows that the program follows the question's.
  EXPECT_EQ(rebind("From 9 take 5, add 5.", "a = 9\nb = 5\nc = 5\nprint(a - b + c)",
                   "From 9 take 1, add 3."),
            "11");
  EXPECT_THAT(rebind("From 9 take 5, add 5.", "c = 5\nb = 5\na = 9\nprint(a - b + c)",
                     "From 9 take 1, add 3."),
              HasSubstr("equal numbers"));
}

TEST(Rebinding, LeavesLiteralsAlone) {
  EXPECT_EQ(rebind("Rim of 2 by 9?", "a = 2\nb = 9\nprint(2 * (a + b))", "Rim of 5 by 9?"), "28");
  EXPECT_THAT(rebind("Add 3 to 8.", "b = 8\nprint(3 + b)", "Add 4 to 8."), HasSubstr("3 changed"));
  EXPECT_THAT(rebind("Square 7.", "a = 7\nprint(a * 7)", "Square 8."),
              HasSubstr("inside an expression"));
  EXPECT_THAT(rebind("Share of 6 in 6 + 9?", "a = 6\nprint(a / 15)", "Share of 6 in 6 + 10?"),
              HasSubstr("9 changed"));
  EXPECT_THAT(
      rebind("Add 30 and 15 to it.", "a = 30\nb = 15\nprint(45 + a + b)", "Add 1 and 15 to it."),
      HasSubstr("worked out from 30"));
  EXPECT_THAT(rebind("Sum up to 50.", "n = 50\nprint(n * 51 / 2)", "Sum up to 80."),
              HasSubstr("worked out from 50"));
}

TEST(Rebinding, DoubtsZerosThatSayTooLittleOrTooMuch) {
  EXPECT_THAT(rebind("Add 0% to 80.", "a = 80\ntax = 0.0\nprint(a * (1 + tax))", "Add 8% to 80."),
              HasSubstr("hundredths"));
  EXPECT_THAT(rebind("Digits of 2.5?", "x = 2.5\nprint(len(str(x)) - 1)", "Digits of 2.500?"),
              HasSubstr("zeros"));
  EXPECT_EQ(rebind("Thrice $2.25?", "x = 2.25\nprint(3 * x)", "Thrice $2.50?"), "7.5");
}

TEST(Rebinding, TakesANumberThatIsGivenTwiceOrHasATwin) {
  const std::string program = "a = 5\nb = 3\nprint(a * b)";
  EXPECT_EQ(rebind("5 bags of 3: what is in the 5?", program, "7 bags of 3: what is in the 7?"),
            "21");
  EXPECT_EQ(rebind("5 bags of 3, for three?", program, "5 bags of 4, for three?"), "20");
  EXPECT_EQ(rebind("5 bags of 3, on day 5?", program, "6 bags of 3, on day 5?"), "18");
  EXPECT_THAT(rebind("5 bags of 3, on day 5?", program, "5 bags of 3, on day 6?"),
              HasSubstr("Did not"));
}

TEST(Rebinding, TakesPricesInCentsAndNotAsCounts) {
  EXPECT_EQ(rebind("15 at $.20?", "n = 15\nc = 20\nprint(n * c / 100)", "30 at $.50?"), "15");
  EXPECT_EQ(rebind("$5 a quarter?", "x = 5\nprint(4 * x)", "$7 a quarter?"), "28");
}

TEST(Rebinding, NeedsEachChangedNumberToAffectTheOutput) {
  const std::string program = "a = 3\nb = 8\nprint(a * 5)";
  EXPECT_THAT(rebind("3 bags, 8 days?", program, "4 bags, 9 days?"), HasSubstr("8 changed"));
  EXPECT_EQ(rebind("3 bags, 8 days?", program, "4 bags, 8 days?"), "20");
  EXPECT_EQ(
      rebind("In 40 days, 3 bags of 5?", "a = 3\nb = 5\nprint(a * b)", "In 9 days, 4 bags of 5?"),
      "20");
  EXPECT_EQ(rebind("3 bags of 40?", "a = 3\nprint(a * 40)", "3 bags of 50?"), "150");
}

TEST(Rebinding, DoubtsWhatTheVerifiedNumbersDidNotTest) {
  const std::string buses = "How many buses of 40 take 120?";
  const std::string odd = "How many buses of 40 take 130?";
  for (const std::string rounded :
       {"b // a", "int(b // a)", "math.floor(b / a)", "round(b / a, 0)", "f'{b / a:.0f}'"}) {
    EXPECT_THAT(rebind(buses, "import math\na = 40\nb = 120\nprint(" + rounded + ")", odd),
                HasSubstr("rounds"))
        << rounded;
  }
  EXPECT_THAT(rebind(buses, "a = 40\nb = 120\nprint(b / a)", odd), HasSubstr("no count"));
  EXPECT_THAT(rebind("8 over 4?", "a = 8\nb = 4\nprint(a / b)", "8 over 0?"), HasSubstr("fails"));
  EXPECT_THAT(rebind("8 over 1?", "a = 8\nb = 1\nprint(a * b)", "8 over 4?", "a model"),
              HasSubstr("also have passed with /"));
}

TEST(Rebinding, TakesNoConstantTimeOrVersionForANumber) {
  EXPECT_THAT(rebind("A square yard is 30 m long and has 4 gates. How long is its fence?",
                     "length = 30\nsides = 4\nprint(length * sides)",
                     "A square yard is 30 m long and has 6 gates. How long is its fence?"),
              HasSubstr("sides may be a constant"));
  EXPECT_EQ(rebind("Rim of a shape with 4 sides of 30 m?",
                   "length = 30\nsides = 4\nprint(length * sides)",
                   "Rim of a shape with 6 sides of 30 m?"),
            "180");
  const std::string shift = "start = 9\nend = 5\nprint(end + 12 - start)";
  EXPECT_THAT(rebind("Hours from 9:00 to 5:00?", shift, "Hours from 9:00 to 11:00?"),
              HasSubstr("times of day"));
  EXPECT_EQ(rebind("Hours from 9:00 to 5:00?", shift, "Hours from 8:00 to 3:00?"), "7");
  EXPECT_THAT(rebind("Which version is higher, 3.9 or 3.7?", "a = 3.9\nb = 3.7\nprint(max(a, b))",
                     "Which version is higher, 3.9 or 3.12?"),
              HasSubstr("version"));
}

TEST(Rebinding, IsNeverWrongOnRandomFormulas) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  // Small numbers collide often, with one another and with the literal.
  const auto number = [&] { return 3 + random() % 5; };
  const auto sign = [&] { return "+-*"[random() % 3]; };
  int rebound = 0;
  for (int round = 0; round < 300; ++round) {
    const std::string formula = fmt::format("(a {} b) {} c + {}", sign(), sign(), number());
    const auto draw = [&] {
      const auto [a, b, c] = std::array{number(), number(), number()};
      return Task{.question = fmt::format("Mix {}, {} and {}.", a, b, c),
                  .program = fmt::format("c = {}\na = {}\nb = {}\nprint({})", c, a, b, formula)};
    };
    const Task original = draw();
    const Task variant = draw();
    const Solution solution = solution_to(original.question, original.program);
    if (const auto answer = rebinding(solution, variant.question).run().answer) {
      ASSERT_EQ(*answer + "\n", Python().run(variant.program).output) << original.program;
      ++rebound;
    }
  }
  EXPECT_GT(rebound, 40);
}

TEST(Choices, PutsTheChosenChangesIntoTheProgram) {
  const Solution solution =
      solution_to("Take 5 from 5, plus 10%.", "a = 5\nb = 5\ntax = 0.1\nprint(b - a + tax)");
  const Choices choices = rebinding(solution, "Take 3 from 8, plus 25%.").choices();
  EXPECT_EQ(list_of_changes(choices), "5 becomes 3\n5 becomes 8\n10 becomes 25");
  EXPECT_EQ(filled(solution.task.program, choices,
                   "a was 5 and becomes 3\nb was 5 and becomes 8\ntax was 10 and becomes 25\n"),
            "a = 3\nb = 8\ntax = 0.25\nprint(b - a + tax)");
}

TEST(Choices, TellsAConstantFromANumberThatEqualsIt) {
  const auto choices_for = [](const std::string& program) {
    const Solution solution = solution_to("Double 9, less 2.", program, "a model");
    return rebinding(solution, "Double 9, less 5.").choices();
  };
  EXPECT_EQ(choices_for("a = 9\nb = 2\nprint(a * 2 - b)").parameters.size(), 2);
  const Choices unused = choices_for("a = 9\nb = 2\nprint(a * 2 - 2)");
  EXPECT_EQ(unused.parameters.size(), 4);
  EXPECT_EQ(list_of_changes(unused), "2 becomes 2\n9 becomes 9\n2 becomes 5");
}

TEST(Choices, OffersAnOperandOnlyWhereNoParameterHoldsTheNumber) {
  const auto parameters = [](const std::string& program) {
    const Solution solution = solution_to("Ann has 7, Bob 3 times that.", program);
    std::string names;
    for (const Parameter& parameter :
         rebinding(solution, "Ann has 2, Bob 5 times that.").choices().parameters) {
      names += parameter.name + ' ';
    }
    return names;
  };
  EXPECT_EQ(parameters("ann = 7\nbob = 3 * ann\nprint(bob + 1)"), "ann bob ");
  EXPECT_EQ(parameters("ann = 7\ntimes = 3\nlegs = 3 * times * ann\nprint(legs)"), "ann times ");
  EXPECT_EQ(parameters("ann = 7\nprint(4 * ann)"), "");
}

}  // namespace
}  // namespace kvgraft::knowledge
