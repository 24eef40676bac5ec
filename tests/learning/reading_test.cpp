// Reading answers and task files.

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "kvgraft/error.h"
#include "kvgraft/knowledge.h"
#include "learning/vote.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Pairs = std::vector<std::pair<std::string, std::string>>;

TEST(Answers, AreTheSameHoweverTheyAreWritten) {
  for (const auto& [expected, actual] : Pairs{{"18", "18.0"},
                                              {"1,250", "1250"},
                                              {"$18", "18"},
                                              {"40%", "40"},
                                              {"3/4", "0.75"},
                                              {"\\frac{1}{3}", "0.3333333333333333"},
                                              {"-1 1/2", "-1.5"},
                                              {"1e-3", "0.001"},
                                              {"69", "68.99999999999997"},
                                              {"0", "5.5e-17"},
                                              {"Yes", "yes"},
                                              {"\\boxed{52}", "52"},
                                              {"75\\%", "75"},
                                              {"$1{,}250$", "1250"},
                                              {"15 cm", "15"},
                                              {"15\\text{ cm}", "15 cm"},
                                              {"(3, 3.5)", "(3.0, 3.5)"},
                                              {"[[1,2], [3]]", "[[1, 2.0], [3]]"},
                                              {"10000000000000000000000", "1e+22"},
                                              {"1,5", "1.5"},
                                              {"1.250,5", "1250.5"},
                                              {"1\u00A0200 000", "1200000"},
                                              {"1.200.000", "1200000"},
                                              {"6 hours", "360 minutes"},
                                              {"$6", "6 dollars"},
                                              {"-$5", "-5"},
                                              {"12 V", "12"},
                                              {"30^\\circ", "30"},
                                              {"1 1/2 cups", "1.5"},
                                              {"$6$", "6"},
                                              {"9 km/h", "9.0"},
                                              {"2, 6", "2.0, 6"},
                                              {"18 apples", "18.0 apples"},
                                              {"3,5,7", "3, 5, 7"},
                                              {"\\text{even}", "even"},
                                              {"\\{1,2\\}", "{1, 2}"},
                                              {"15\\mbox{ cm}^2", "15"},
                                              {"New  York", "New York"}}) {
    EXPECT_TRUE(same_answer(expected, actual)) << expected << " and " << actual;
  }
}

TEST(Answers, DifferBeyondTheTolerance) {
  for (const auto& [expected, actual] : Pairs{{"1", "1.00000001"},
                                              {"5", "-5"},
                                              {"1/3", "0.333"},
                                              {"1e-15", "2e-15"},
                                              {"12345678901234567890", "12345678901234567891"},
                                              {"18", "18 or 19"},
                                              {"1180591620717411303424", "1.1805916207184113e+21"},
                                              {"1180591620717411303425", "1.1805916207174113e+21"},
                                              {"5000000000000", "5000000000000.5"},
                                              {"15 cm", "15 m"},
                                              {"3 million", "3"},
                                              {"(3, 3.5)", "(3.5, 3)"},
                                              {"(1, 2)", "(1, 2, 3)"},
                                              {"(1, 2)", "[1, 2]"},
                                              {"18", "nan"},
                                              {"18", "inf"},
                                              {"0", ""},
                                              {"1,2", "12"},
                                              {"1,250", "1.25"},
                                              {"1.250", "1250"},
                                              {"6 \\sqrt{3}", "6"},
                                              {"6 π", "6"},
                                              {"6 hours 30 minutes", "6"},
                                              {"6 to 8", "6"},
                                              {"6 bn", "6"},
                                              {"6 lakh", "6"},
                                              {"6k", "6"},
                                              {"6 M", "6"},
                                              {"6m", "6"},
                                              {"6 pm", "6"},
                                              {"6 x", "6"},
                                              {"$6", "€6"},
                                              {"$6 million", "6"},
                                              {"6%", "$6"},
                                              {"6", "6 dozen"},
                                              {"6 squared", "6"},
                                              {"6 apples", "6 pears"},
                                              {"6 hours", "6 minutes"},
                                              {"1234567890.12", "1234567891.0"},
                                              {"5 mg", "5 Mg"},
                                              {"5 MM", "5"},
                                              {"5 T", "5"},
                                              {"1\\rightarrow 2", "1\\leftarrow 2"},
                                              {"abc", "ABC"}}) {
    EXPECT_FALSE(same_answer(expected, actual)) << expected << " and " << actual;
  }
}

TEST(Answers, MayNameWhatTheQuestionCounts) {
  EXPECT_TRUE(same_answer("18 eggs", "18", {"How many brown eggs are left?"}));
  EXPECT_TRUE(same_answer("1 red box", "1", {"How many red boxes are left?"}));
  EXPECT_TRUE(same_answer("6", "6 min", {"How many minutes are in 0.1 hours?"}));
  EXPECT_FALSE(same_answer("6", "6 hours", {"How many minutes are in 0.1 hours?"}));
  EXPECT_FALSE(same_answer("0.5", "0.5%", {"What is the chance of heads?"}));
  EXPECT_TRUE(same_answer("6 million", "6", {"Give the number in millions."}));
  EXPECT_FALSE(same_answer("6 million", "6", {"How many people, if 3 million double?"}));
}

TEST(Answers, AreReadFromBoxes) {
  EXPECT_EQ(stated_answer("Who?", "So \\boxed{-5}, as in step 2."), "-5");
  EXPECT_EQ(stated_answer("What is 7 * 10,000?", "$\\boxed{70,000}$ or \\boxed{70{,}000}"),
            "70000");
  EXPECT_EQ(stated_answer("What is 1 / 2?", "\\boxed{\\frac{1}{2}}"), "\\frac{1}{2}");
  EXPECT_EQ(expected_answer("\\boxed{2} and \\boxed{6}"), "2, 6");
  EXPECT_EQ(expected_answer("\\boxed{-2,1}"), "-2, 1");
  EXPECT_EQ(boxed_answer("Put it in \\boxed{}. It is \\boxed{7"), std::nullopt);
}

TEST(Answers, AreFoundInFieldsOutputAndProse) {
  EXPECT_EQ(expected_answer("9 * 2 = 18\n#### 18"), "18");
  EXPECT_EQ(printed_answer("working\n68.99999999999997\n"), "69");
  EXPECT_EQ(printed_answer("3.50\n"), "3.50");
  EXPECT_EQ(printed_answer("a\nb\nc\n", 2), "b\nc");
  EXPECT_EQ(stated_answer("What is 3 - 1,005?", "3 - 1,005 is -1,002."), "-1002");
  EXPECT_EQ(stated_answer("Who won in 1966?", " England, 4 to 2. "), "England, 4 to 2.");
  EXPECT_EQ(expected_answer("So it is $\\boxed{\\frac{1}{2}}$."), "\\frac{1}{2}");
  for (const char* question :
       {"Who ruled France from 1804 to 1814?", "What ended between 1804 and 1814?",
        "Ann has 3 and Bob has 4. Which of them has more?"}) {
    EXPECT_EQ(stated_answer(question, "He did, until 1814."), "He did, until 1814.") << question;
  }
  EXPECT_EQ(stated_answer("What is left when 1814 is divided by 1804?", "It is 10."), "10");
}

TEST(Vote, StopsOnceMoreRepliesCannotMatter) {
  Vote unanimous(100);
  for (const char* answer : {"7", "7.0", "$7"}) {
    EXPECT_FALSE(unanimous.is_decided());
    unanimous.add(answer);
  }
  EXPECT_TRUE(unanimous.is_decided());

  Vote split(5);
  split.add("1");
  split.add(std::nullopt);
  split.add("2");
  split.add("2");
  EXPECT_FALSE(split.is_decided());
  split.add("3");
  EXPECT_TRUE(split.is_decided());
  EXPECT_EQ(split.winner(), 2);
}

/// Each record as "line: question = answer", or "line! error".
std::vector<std::string> read(std::string_view bytes) {
  std::vector<std::string> lines;
  for (const auto& [line, task, error] : parse_tasks(bytes)) {
    lines.push_back(std::to_string(line) +
                    (error.empty() ? ": " + task.question + " = " + task.answer : "! " + error));
  }
  return lines;
}

std::string utf16(std::string_view ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char byte : ascii) bytes += {byte, '\0'};
  return bytes;
}

TEST(TaskFile, IsReadHoweverItWasSaved) {
  for (const std::string& bytes : std::vector<std::string>{
           "\n{\"question\": \"a, b\", \"answer\": 1.5, \"other\": [{}]}",
           "[\n  {\n    \"Prompt\": \"a, b\",\n    \"ANSWER\": \"1.5\"\n  }\n]\n",
           "My tasks\n{\"problem\": \"a, b\", \"answer\": 1.5},\r\n",
           "\xEF\xBB\xBFQuestion,Answer\r\n\"a, b\",1.5\r\n,\r\n\r\n",
           "```json\n{\"question\": \"a, b\", \"answer\": 1.5}\n```\n",
           "question;answer\ra, b;1.5\r",
           " Answer \t Question \n1.5\ta, b\n",
           utf16("question\tanswer\r\na, b\t1.5\r\n"),
       }) {
    EXPECT_THAT(read(bytes), ElementsAre("2: a, b = 1.5")) << bytes;
  }
  EXPECT_THAT(read("Problem\n\nsep=;\nquestion;answer\n\"say \"\"x\"\"\ntwice\";2\ncaf\xE9;3\n"),
              ElementsAre("5: say \"x\"\ntwice = 2", "7: café = 3"));
}

TEST(TaskFile, KeepsANumberAsItWasTyped) {
  for (const std::string number : {"3.10", "-15511210043330985984000001", "6.022e23", "-0"}) {
    EXPECT_THAT(read(R"({"question": "a \"1\\", "ok": true, "answer": )" + number + "}"),
                ElementsAre(R"(1: a "1\ = )" + number));
  }
  for (const std::string answer : {"192.168.100.200", "1.250,5", "030 123 456", "3.10"}) {
    EXPECT_THAT(read("question;answer\na;" + answer), ElementsAre("2: a = " + answer));
  }
}

TEST(TaskFile, NamesABadRecordByLineAndGoesOn) {
  EXPECT_THAT(
      read("{\"question\": \"a\"\n{\"answer\": 1}\n{\"question\": []}\n{\"question\": \"b\"}"),
      ElementsAre(HasSubstr("1! the record"), "2! there is no question",
                  HasSubstr("3! the question must be text"), "4: b = "));
  EXPECT_THAT(read("question,answer\na, b,1\n\"c,2\nd,3\n"),
              ElementsAre(HasSubstr("2! it has more cells"), HasSubstr("3! a quote"), "4: d = 3"));
  EXPECT_THAT(read("question;answer\na;1,250\n"), ElementsAre(HasSubstr("decimal comma")));
  EXPECT_THAT(read("question\n" + std::string(kMaxQuestionBytes + 1, 'x')),
              ElementsAre(HasSubstr("2! the question is longer")));
}

TEST(TaskFile, IsRefusedIfItHoldsNoTasks) {
  for (const auto& [bytes, cause] : Pairs{{" \n", "empty"},
                                          {"name,age\nAda,36\n", "column 'question'"},
                                          {{"BM\3\4\0\0\0\1\2\0\0\0", 12}, "not text"},
                                          {"PK\3\4", "damaged"}}) {
    EXPECT_THAT([&] { parse_tasks(bytes); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

TEST(TaskFile, DamageToOneJsonLineSpoilsNoOther) {
  const std::string good = R"({"question": "a {b} \"c\"", "answer": 1})";
  constexpr std::string_view kSyntax = "{}[]\",:\\# ";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = good.substr(0, 1 + random() % good.size());
    for (int i = 0; i < 3; ++i)
      damaged[random() % damaged.size()] = kSyntax[random() % kSyntax.size()];
    const std::vector<std::string> lines =
        read(std::string(good).append("\n" + damaged + "\n").append(good));
    ASSERT_EQ(lines.front(), "1: a {b} \"c\" = 1") << damaged;
    ASSERT_EQ(lines.back(), "3: a {b} \"c\" = 1") << damaged;
  }
}

}  // namespace
}  // namespace kvgraft::knowledge
