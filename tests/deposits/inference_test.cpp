// Settling a deposit's parameters, and running it on others, in the real sandbox.

#include "deposits/inference.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <fstream>
#include <random>

#include "base/temp_dir.h"
#include "deposits/body.h"
#include "deposits/declared.h"
#include "deposits/wording.h"
#include "kvgraft/error.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Deposit program(const std::string& question, const std::string& code,
                const std::string& model = "") {
  const std::string answer = printed_answer(Python().run(code).output);
  EXPECT_NE(answer, "") << code;
  Deposit deposit = Deposit::of({.id = "it", .question = question, .program = code}, answer);
  deposit.model = model;
  return deposit;
}

Deposit confirmed(Deposit deposit) {
  deposit.verifier.by_person = true;
  return deposit;
}

/// Its template, followed by any doubts.
std::string settled(const Deposit& deposit) {
  const Signature signature = parse_signature(to_string(infer_signature(deposit, {}))).value();
  std::string text = signature.with_names(signature.question);
  for (const std::string& doubt : signature.doubts) text += " " + doubt;
  return text;
}

/// The answer, or why there is none.
std::string on(const Deposit& deposit, const Arguments& arguments) {
  const Signature signature = infer_signature(deposit, {});
  if (signature.parameters.size() != arguments.size()) return settled(deposit);
  const Result result = run(deposit, signature, arguments, {}, true);
  return result.answer.value_or(result.explanation);
}

TEST(Inference, BindsByValueNotByOrder) {
  EXPECT_EQ(on(program("Take 4 from 9.", "b = 9\na = 4\nprint(b - a)"), {"9", "1000"}), "991");
  EXPECT_EQ(on(program("What is 20% of 50?", "rate = 0.2\nn = 50\nprint(rate * n)"), {"35", "20"}),
            "7");
  EXPECT_EQ(on(program("Square -4, add nine.", "a = -4\nb = 9\nprint(a**2 + b)"), {"-6", "21"}),
            "57");
  EXPECT_EQ(on(program("Take 4 from 9.", "def f(a, b): return b - a\nprint(f(4, 9))"), {"1", "7"}),
            "6");
  EXPECT_EQ(on(program("15 at $.20?", "n = 15\nc = 20\nprint(n * c / 100)"), {"30", "0.5"}), "15");
  EXPECT_EQ(on(program("3 bags of 40?", "a = 3\nprint(a * 40)"), {"3", "50"}), "150");
}

TEST(Inference, TellsEqualNumbersApartOrTiesThem) {
  EXPECT_EQ(settled(program("Add 5 to 5.", "a = 5\nb = 5\nprint(a + b)")), "Add {a} to {b}.");
  EXPECT_EQ(settled(program("Take 5 from 5.", "a = 5\nb = 5\nprint(3 * b - a)")),
            "Take {b} from {b}.");
  // The order of the other parameters shows that the program follows the question's.
  EXPECT_EQ(settled(program("From 9 take 5, add 5.", "a = 9\nb = 5\nc = 5\nprint(a - b + c)")),
            "From {a} take {b}, add {c}.");
  EXPECT_EQ(settled(program("From 9 take 5, add 5.", "c = 5\nb = 5\na = 9\nprint(a - b + 2 * c)")),
            "From {a} take {b}, add {b}.");
  EXPECT_THAT(settled(program("Legs of 4 cows?", "cows = 4\nlegs = 4\nprint(cows * legs)")),
              HasSubstr("more often"));
  EXPECT_EQ(settled(program("5 bags of 3, for three?", "a = 5\nb = 3\nprint(a * b)")),
            "{a} bags of {b}, for three?");
  // The code's one name may stand for both, whatever the order says.
  EXPECT_EQ(settled(program("Add 15, 4 and then 15.", "a = 15\nb = 4\nprint(a + b + a)")),
            "Add {a}, {b} and then {a}.");
}

TEST(Inference, LeavesInTheWordingWhatTheCodeMayHaveWorkedIn) {
  for (const auto& [question, code, why] : std::vector<std::array<std::string, 3>>{
           {"Square 7.", "a = 7\nprint(a * 7)", "inside an expression"},
           {"Count from minus 50 to 50.", "low = -50\nn = 50\nprint(n - low)",
            "-50 may have been worked out"},
           {"Sum up to 50.", "n = 50\nprint(n * 51 / 2)", "51 may have been worked out"},
           {"8 people greet each other.", "n = 8\nprint(n * 7)", "7 may have been worked out"},
           {"Add 30 and 15 to it.", "a = 30\nb = 15\nprint(45 + a + b)",
            "45 may have been worked out"},
           {"Take 20% off 90.", "a = 20\nb = 90\nprint(b * 0.8)", "does not change"},
           {"Add 0% to 80.", "a = 80\ntax = 0.0\nprint(a * (1 + tax))", "hundredths"},
           {"A square of 30 m has 4 gates. Its rim?",
            "length = 30\nsides = 4\nprint(length * sides)", "sides may be a constant"},
           {"3 m cost $100. How many cm?", "m = 3\nCM_PER_M = 100\nprint(m * CM_PER_M)",
            "CM_PER_M may be a constant"}}) {
    EXPECT_THAT(settled(program(question, code)), HasSubstr(why));
  }
  EXPECT_EQ(settled(confirmed(program("Sum up to 50.", "n = 50\nprint(n * 51 / 2)"))),
            "Sum up to {n}.");
  EXPECT_EQ(
      settled(program("90 minutes at 80 km/h?", "hours = 1.5\nspeed = 80\nprint(hours * speed)")),
      "90 minutes at {speed} km/h?");
  EXPECT_THAT(settled(program("Give half of 12 eggs to 2 friends.",
                              "eggs = 12\nparts = 2\nprint(eggs / parts)")),
              HasSubstr("Give half of {eggs} eggs to 2 friends. 2 is no parameter"));
}

TEST(Inference, TakesATierTableAndKeepsItsOwnMessage) {
  const Deposit tiers =
      program("What do 250 units cost in zone 2?",
              "units = 250\nzone = 2\nif units > 900: raise ValueError('use freight')\n"
              "off = 0.2 if units >= 500 else 0\nprint(f'{round(units * (1 - off) + {1: 0, 2: "
              "3.5}[zone], 2):.2f} EUR')");
  EXPECT_EQ(on(tiers, {"600", "1"}), "480.00 EUR");
  EXPECT_THAT(on(tiers, {"1000", "1"}), HasSubstr("use freight"));
  EXPECT_THAT(on(tiers, {"-1", "1"}), HasSubstr("units must be at least 0"));
}

TEST(Inference, DoubtsWhatTheVerifiedNumbersDidNotTest) {
  const auto buses = [](const std::string& formula) {
    return program("How many buses of 40 take 120?",
                   "import math\na = 40\nb = 120\nprint(" + formula + ")");
  };
  for (const char* rounded : {"b // a", "int(b / a)", "int(b // a)"})
    EXPECT_THAT(on(buses(rounded), {"40", "130"}), HasSubstr("rounds")) << rounded;
  EXPECT_EQ(on(buses("b // a"), {"40", "160"}), "4");
  EXPECT_EQ(on(buses("math.ceil(b / a)"), {"40", "130"}), "4");
  EXPECT_EQ(on(confirmed(buses("b // a")), {"40", "130"}), "3");
  EXPECT_THAT(on(buses("b / a"), {"40", "130"}), HasSubstr("no count"));
  EXPECT_THAT(on(program("12 over 4?", "a = 12\nb = 4\nprint(a / b)"), {"100000000000000002", "2"}),
              HasSubstr("lose digits"));
  EXPECT_THAT(on(program("8 over 1?", "a = 8\nb = 1\nprint(a * b)", "a model"), {"8", "4"}),
              HasSubstr("also have passed with /"));
  const Deposit shift =
      program("Hours from 9:00 to 5:00?", "start = 9\nend = 5\nprint(end + 12 - start)");
  EXPECT_EQ(on(shift, {"08:00", "03:00"}), "7");
  EXPECT_THAT(on(shift, {"09:00", "11:00"}), HasSubstr("another order"));
  EXPECT_THAT(on(shift, {"09:30", "05:00"}), HasSubstr("must be like 09:00"));
}

TEST(Inference, TakesListsAndTheKeysOfATable) {
  EXPECT_EQ(on(program("The mean of 2, 4 and 9?", "xs = [2, 4, 9]\nprint(sum(xs) / len(xs))"),
               {"[1, 2, 3, 10]"}),
            "4");
  EXPECT_EQ(settled(program("The mean of 12, 14 and 19?", "xs = [12, 14, 19]\nprint(sum(xs) / 3)")),
            "The mean of {xs_0}, {xs_1} and {xs_2}?");
  const Deposit plans =
      program("What does Gold cost?", "plan = 'gold'\nprint({'gold': 9, 'tin': 1}[plan])");
  EXPECT_EQ(on(plans, {"tin"}), "1");
  EXPECT_THAT(on(plans, {"iron"}), HasSubstr("one of gold, tin"));
  EXPECT_EQ(settled(program("Is Paris or Rome larger?", "city = 'Paris'\nprint(city)")),
            "Is Paris or Rome larger?");
}

TEST(Inference, TakesMoreDigitsOnlyIfTheProgramReadsThem) {
  const auto of = [](const std::string& number, const std::string& expression) {
    return program("What of " + number + "?", "n = '" + number + "'\nprint(" + expression + ")");
  };
  for (const char* sum : {"int(n[0]) + int(n[-1])", "int(n[0]) + int(n[1])"}) {
    EXPECT_EQ(on(of("97", sum), {"85"}), "13");
    EXPECT_THAT(on(of("97", sum), {"957"}), HasSubstr("at most 99"));
    EXPECT_THAT(on(of("97", sum), {"7"}), HasSubstr("at least 10"));
  }
  EXPECT_EQ(on(of("97", "sum(map(int, n))"), {"957"}), "21");
  EXPECT_EQ(on(of("97", "n.count('7') * 3"), {"7577"}), "9");
  EXPECT_EQ(on(of("101", "int(n, 2)"), {"11111"}), "31");
  EXPECT_EQ(on(of("1221", "n == n[::-1]"), {"757"}), "True");
}

TEST(Inference, IsNeverWrongOnRandomFormulas) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  // Small numbers collide often, with one another and with the literal.
  const auto number = [&] { return std::to_string(3 + random() % 5); };
  const auto sign = [&] { return "+-*"[random() % 3]; };
  int answered = 0;
  for (int round = 0; round < 200; ++round) {
    const std::string formula = fmt::format("(a {} b) {} c + {}", sign(), sign(), number());
    const auto code = [&](const Arguments& values) {
      return fmt::format("c = {}\na = {}\nb = {}\nprint({})", values[2], values[0], values[1],
                         formula);
    };
    const auto mix = [](const Arguments& values) {
      return fmt::format("Mix {}, {} and {}.", values[0], values[1], values[2]);
    };
    const Arguments own = {number(), number(), number()};
    const Arguments other = {number(), number(), number()};
    const Deposit deposit = program(mix(own), code(own));
    const Signature signature = infer_signature(deposit, {});
    Arguments arguments(signature.parameters.size());
    for (const Hole& hole : signature.question.holes)
      arguments[hole.parameter] = mix(other).substr(hole.span.begin, 1);
    if (signature.restated(signature.question, arguments) != mix(other)) continue;
    ASSERT_EQ(run(deposit, signature, arguments, {}, true).answer.value() + "\n",
              Python().run(code(other)).output)
        << code(own);
    ++answered;
  }
  EXPECT_GT(answered, 25);
}

class Queries : public testing::Test {
 protected:
  Queries() {
    std::ofstream(file) << "first,last,band,day,total\nAda,Holý,Metallica,2025-03-31,60\n"
                           "Bo,Lind,Queen,2025-04-01,120\nBo,Lind,Queen,2026-02-28,40\nCy,Ott,"
                           "Metallica,2026-03-01,200\n";
  }

  Deposit query(const std::string& question, const std::string& sql) const {
    Deposit deposit = confirmed(Deposit::of({.id = "it", .question = question, .sql = sql}, ""));
    deposit.file = file.filename();
    deposit.path = file;
    return deposit;
  }

  TempDir folder;
  std::filesystem::path file = folder / "t.csv";
};

TEST_F(Queries, BindOnlyWhatIsCompared) {
  EXPECT_EQ(
      on(query("Share over 100?", "SELECT 100.0 * sum(total > 100) / count(*) FROM t"), {"50"}),
      "75");
  EXPECT_EQ(
      on(query("Top 2?", "SELECT round(total / 7.0, 2) FROM t ORDER BY 1 DESC LIMIT 2"), {"1"}),
      "28.57");
  EXPECT_EQ(on(query("In the last 30 days?",
                     "SELECT count(*) FROM t WHERE day > date('2026-03-02', '-30 days')"),
               {"400"}),
            "4");
  EXPECT_EQ(
      on(query("Bands with que?", "SELECT count(*) FROM t WHERE band LIKE '%que%' AND total > 50"),
         {"tal"}),
      "2");
  EXPECT_THAT(on(query("Bands with que?", "SELECT count(*) FROM t WHERE band LIKE '%que%'"), {"%"}),
              HasSubstr("free of %"));
  EXPECT_THAT(on(query("Sum?", "SELECT sum(total) FROM t WHERE band = :band"), {}),
              HasSubstr("a value to its :band"));
}

TEST_F(Queries, BindTheEndsOfAMonthOrAYear) {
  const std::string sum = "SELECT sum(total) FROM t WHERE ";
  for (const char* march : {"day BETWEEN '2025-03-01' AND '2025-03-31'",
                            "day >= '2025-03-01' AND day < '2025-04-01'", "day LIKE '2025-03%'"})
    EXPECT_EQ(on(query("In March 2025?", sum + march), {"2026-02"}), "40") << march;
  for (const char* year :
       {"day >= '2025-01-01' AND day < '2026-01-01'", "strftime('%Y', day) = '2025'"})
    EXPECT_EQ(on(query("In 2025?", sum + year), {"2026"}), "240") << year;
  EXPECT_THAT(settled(query("In fiscal 2025?", sum + "day >= '2025-01-01' AND day < '2025-10-01'")),
              HasSubstr("worked out"));
  EXPECT_THAT(settled(query("In the week from 2025-03-31?",
                            sum + "day BETWEEN '2025-03-31' AND '2025-04-06'")),
              HasSubstr("worked out"));
}

TEST_F(Queries, TakeTheValuesOfWhatTheyCompare) {
  for (const auto& [question, condition, expression] : std::vector<std::array<std::string, 3>>{
           {"Of Metallica?", "LOWER(t.band) = 'metallica'", "LOWER ( band )"},
           {"Of Bo Lind?", "x.first || ' ' || x.last = 'Bo Lind'", "first ||' ' ||last"},
           {"Of Queen?", "band IN ('None', 'Queen')", "band"}}) {
    const std::string alias = condition.starts_with("x.") ? " x" : "";
    const Signature signature = infer_signature(
        query(question, fmt::format("SELECT sum(total) FROM t{} WHERE {}", alias, condition)), {});
    ASSERT_EQ(signature.parameters.size(), 1) << condition;
    EXPECT_EQ(signature.parameters[0].columns.at(0).expression, expression);
  }
}

TEST(Declarations, FillTheQuestionAndNameWhatIsWrong) {
  const Signature signature =
      declared_signature({"Is {x} kg in {1, 2} on {day}?", R"({"x": 2.5, "day": "2027-03-01"})",
                          R"({"x": {"maximum": 31.5}})"});
  EXPECT_EQ(signature.question.text, "Is 2.5 kg in {1, 2} on 2027-03-01?");
  EXPECT_EQ(signature.parameters[1].type, Parameter::Type::Date);
  EXPECT_EQ(objection_to(signature.parameters[0], "40"), "x must be at most 31.5, not 40");
  for (const auto& [arguments, parameters, cause] : std::vector<std::array<std::string, 3>>{
           {R"({"y": 1})", "", "{x}, which is not among"},
           {R"({"x; import os": 1})", "", "named like a variable"},
           {R"({"x": null})", "", "be a number, a text or a list"},
           {R"({"x": 1})", R"({"x": {"type": "string"}})", "not that of its argument"},
           {R"({"x": 1})", R"({"x": {"minimum": 2}})", "at least 2"},
           {R"({"x": 1})", R"({"x": {"maximun": 2}})", "maximun"},
           {R"({"x": 1})", R"({"z": {}})", "without an argument"},
           {"[1]", "", "must be objects"}}) {
    const Declaration declared{"Is {x} odd?", arguments, parameters};
    EXPECT_THAT([&] { declared_signature(declared); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

TEST(Wording, IgnoresOnlyWhatCannotChangeTheAnswer) {
  EXPECT_EQ(canonical_question(" How  many\r\nare Tom’s?"),
            canonical_question("how many are tom's"));
  for (const auto& [one, other] : std::vector<std::pair<std::string, std::string>>{
           {"Convert 5 mW to watts", "Convert 5 MW to watts"},
           {"What is 5!", "What is 5"},
           {"Halve 5 Mohm", "Halve 5 mohm"},
           {"Base64-encode Hello", "Base64-encode hello"},
           {"Sum row one\n1 2 3\n4", "Sum row one\n1 2\n3 4"},
           {"Count the a in \"Aa\"", "Count the a in \"aa\""},
           {"How long is 'a  b'?", "How long is 'a b'?"}}) {
    EXPECT_NE(canonical_question(one), canonical_question(other)) << one;
  }
  EXPECT_EQ(deposit_key("a\r\nb\rc"), deposit_key("a\nb\nc"));
}

}  // namespace
}  // namespace kvgraft::knowledge
