// What a judge is shown, and what is made of its verdicts.

#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "fit/differences.h"
#include "fit/exam.h"
#include "fixture.h"
#include "scripted_reader.h"

namespace kvgraft::knowledge {
namespace {

TEST(Differences, KeepTheWordsThatDifferWithOneOnEitherSide) {
  for (const auto& [text, other, kept] : std::vector<std::array<std::string, 3>>{
           {"What is the fare from Ulm to Bonn and back for $5 a stop, in all?",
            "what is the fare from Ulm to Bonn for $5 a stop in all", "… Bonn and back for …"},
           {"Which of our ships left the port", "Which of our ships left the port late", "… port"},
           {"Is it from Ulm to Bonn that it runs", "Is it from Bonn to Ulm that it runs",
            "… from Ulm to Bonn that …"},
           {"Which rivers run by the old mill?", "Which river runs by the old mill",
            "Which rivers run by the old mill?"},
           {"Is it true that we owe 1000 now", "Is it true that we owe 100 now", "… owe 1000 now"},
           {"请把厨房的风扇速度调到最高", "请把厨房的吊扇速度调到最高", "… 的风扇…"},
           {"Where is the lift?", "I need an elevator", "Where is the lift?"},
           {"", "?", ""}}) {
    EXPECT_EQ(without_phrases_of(other, text), kept);
  }
}

TEST(Judge, MustAlsoAgreeOnTheWordsThatDiffer) {
  ScriptedReader reader;
  reader.yes = 3;
  const Judge judge{&reader, 0};
  const auto agrees = [&] {
    return judge.finds_the_same("What is the fare to Bonn and back?", "What is the fare to Bonn?");
  };
  EXPECT_TRUE(agrees());
  reader.says = [](const std::string& pair) { return !pair.starts_with("A: … Bonn and back?"); };
  EXPECT_FALSE(agrees());
}

TEST(Judge, SparesTheVerdictsAfterAFirmOne) {
  for (const auto& [odds, verdicts] : {std::pair(-2, 1), {3, 4}, {9, 2}}) {
    ScriptedReader reader;
    reader.yes = odds;
    const Judge judge{&reader, 0};
    EXPECT_EQ(judge.finds_the_same("What is the fare to Ulm?", "What is the fare?"), odds > 0);
    EXPECT_EQ(reader.judged.size(), verdicts);
  }
}

TEST(Judge, LetsOneOrderOutweighTheOtherOnlyForATextInOtherWords) {
  ScriptedReader reader;
  reader.yes = 5;
  reader.no = -1;
  reader.says = [](const std::string& pair) { return pair.starts_with("A: Lost keys"); };
  const Judge judge{&reader, 0};
  EXPECT_TRUE(judge.finds_the_same("My fob fell into the river", "Lost keys", true));
  EXPECT_FALSE(judge.finds_the_same("My fob fell into the river", "Lost keys", false));
  EXPECT_FALSE(judge.finds_the_same("No lost keys", "Lost keys", true));
}

TEST(Judge, MustBeSurerOfQuestionsThatShareTheirWords) {
  ScriptedReader reader;
  const Judge judge{&reader, 8};
  EXPECT_TRUE(judge.finds_the_same("Where is the lift?", "I need an elevator"));
  EXPECT_FALSE(judge.finds_the_same("Where is the lift?", "Where is the lift key?"));
}

TEST(Judge, TellsAQuestionForANumberFromOneForAName) {
  ScriptedReader reader;
  reader.says = [](const std::string& question) { return question.starts_with("Q: How many"); };
  const Judge judge{&reader, 0};
  EXPECT_TRUE(judge.finds_another_kind("Which ships left?", "How many ships left?", true));
  EXPECT_TRUE(judge.finds_another_kind("How many ships left?", "Which ships left?", false));
  EXPECT_FALSE(judge.finds_another_kind("How many left?", "How many ships left?", true));
  EXPECT_FALSE(judge.finds_another_kind("What year was it?", "Which year was it?", true));
}

TEST(Exam, IsPassedOnlyByAReaderThatTellsRewordingsFromTraps) {
  const auto exam = std::ifstream(test::fixture("../../src/fit/exam.jsonl"));
  std::vector<std::string> rewordings;
  std::stringstream lines;
  lines << exam.rdbuf();
  for (std::string line; std::getline(lines, line);)
    rewordings.push_back(Json::parse(line).at("same").get<std::string>());
  ScriptedReader reader;
  EXPECT_FALSE(take_exam(reader));
  reader.says = [&](const std::string& pair) {
    return std::ranges::any_of(rewordings,
                               [&](const std::string& one) { return pair.find(one) != pair.npos; });
  };
  const double threshold = take_exam(reader).value();
  const Judge judge{&reader, threshold};
  EXPECT_TRUE(judge.finds_the_same(rewordings[0], rewordings[0]));
  EXPECT_FALSE(judge.finds_the_same("Open it", "Shut that"));
  rewordings.resize(rewordings.size() / 2);
  EXPECT_FALSE(take_exam(reader));
}

}  // namespace
}  // namespace kvgraft::knowledge
