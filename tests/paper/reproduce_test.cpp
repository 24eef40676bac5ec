#include <gmock/gmock.h>

#include <cmath>
#include <fstream>

#include "reproduce/energy.h"
#include "reproduce/experiment.h"
#include "reproduce/inputs.h"
#include "support/paths.h"

namespace kvgraft::experiments {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

void write(const std::filesystem::path& path, std::string_view text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

auto has_id(const char* id) { return Field(&Question::id, id); }

Record reply(std::string arm, std::string item, std::optional<std::string> answer) {
  return {.arm = std::move(arm),
          .item = std::move(item),
          .expected = "7",
          .answer = std::move(answer),
          .basis = "model",
          .numbers = {{"computed_tokens", 1},
                      {"decoded_tokens", 10},
                      {"cpu_seconds", 2},
                      {"cut_off", 0},
                      {"held_out", 1}}};
}

double value_of(const Score& score, std::string_view row, std::string_view column) {
  for (const Table& table : score.tables()) {
    for (const Figure& figure : table.figures) {
      if (figure.row == row && figure.column == column) return figure.value;
    }
  }
  return NAN;
}

TEST(Score, WilsonIntervalsAreTheTextbookOnes) {
  EXPECT_NEAR(wilson_interval(5, 7).low, 0.3589, 1e-4);
  EXPECT_NEAR(wilson_interval(5, 7).high, 0.9178, 1e-4);
  EXPECT_NEAR(wilson_interval(50, 50).low, 0.9287, 1e-4);
  EXPECT_EQ(wilson_interval(0, 10).low, 0);
}

TEST(Score, DivergenceIsInNatsAndIgnoresAShift) {
  Record record;
  const std::vector<float> reference = {0, 0, 3, 1};
  add_divergence(record, reference, std::vector<float>{0, std::log(3.F), 13, 11}, 2);
  EXPECT_NEAR(record.number("kl"), std::log(4.0 / 3) / 4, 1e-7);
  EXPECT_EQ(record.number("same_argmax"), 0.5);
}

TEST(Score, ACriterionMustHoldInEveryRowThatHasItsColumn) {
  Score score;
  score.table("arm");
  score.row("good").share("correct", {reply("a", "1", "7.0")}, is_correct);
  score.row("bad").share("correct", {reply("b", "1", {})}, is_correct).number("other", 1234.5, 1);
  score.row("empty").share("correct", {}, is_correct);
  EXPECT_EQ(score.judge({"", "good", "correct", "=", 1}), Outcome::Holds);
  EXPECT_EQ(score.judge({"", "", "correct", ">", 0}), Outcome::Fails);
  EXPECT_EQ(score.judge({"", "empty", "correct", "=", 1}), Outcome::NotMeasured);
  EXPECT_THAT(score.tables().at(0).cells(),
              ElementsAre(ElementsAre("arm", "correct", "other"),
                          ElementsAre("good", "1/1 = 100% (21–100%)", ""),
                          ElementsAre("bad", "0/1 = 0% (0–79%)", "1,235")));
}

TEST(Score, TheLadderVotesAndTheGateSavesReplies) {
  Records records;
  const auto add = [&](const char* item, std::vector<const char*> answers) {
    for (size_t i = 0; i < answers.size(); ++i) {
      records.push_back(reply("try " + std::to_string(i + 1), item, answers[i]));
    }
    records.push_back(reply("code", item, "7"));
    records.push_back(reply("library", item, "7"));
  };
  add("sure", {"7", "7", "7", "1", "2"});
  add("unsure", {"1", "7", "2", "3", "7"});
  Score score;
  ladder().score(records, score);
  EXPECT_EQ(value_of(score, "one try", "correct"), 0.5);
  EXPECT_EQ(value_of(score, "vote of five", "correct"), 1);
  EXPECT_EQ(value_of(score, "vote of five", "tokens decoded"), 50);
  EXPECT_EQ(value_of(score, "vote, with a confidence gate", "tokens decoded"), 40);
  EXPECT_EQ(value_of(score, "the ladder: vote, and code where it is unsure", "tokens decoded"), 45);
  EXPECT_EQ(value_of(score, "never deposited", "points gained"), 50);
}

TEST(Score, TheLadderKeepsAVoteThatItsLastTryMakesSure) {
  Records records = {reply("try 2", "a", "1"), reply("code", "a", "2"), reply("library", "a", "7")};
  records.insert(records.begin(), reply("try 1", "a", "7"));
  for (const char* arm : {"try 3", "try 4", "try 5"}) records.push_back(reply(arm, "a", "7"));
  Score score;
  ladder().score(records, score);
  EXPECT_EQ(value_of(score, "the ladder: vote, and code where it is unsure", "correct"), 1);
}

TEST(Score, ARatioPairsItsItemsAndHasAnInterval) {
  Records costly = {reply("a", "1", {}), reply("a", "2", {}), reply("a", "lone", {})};
  costly[1].numbers["decoded_tokens"] = 90;
  Score score;
  score.table("t");
  score.row("r").ratio("c", costly, {reply("b", "2", {}), reply("b", "1", {})}, "decoded_tokens");
  EXPECT_EQ(to_string(score.tables().at(0).figures.at(0)), "5 (1–9)");
}

TEST(Score, RecurrenceCountsOnlyWhatEveryBareTryFailed) {
  Records records = {reply("graft", "hard", "7"), reply("graft", "easy", "7"),
                     reply("try 1", "easy", "1"), reply("try 2", "easy", "7")};
  for (const char* arm : {"try 1", "try 2", "try 3", "try 4", "try 5"}) {
    records.push_back(reply(arm, "hard", "1"));
  }
  Score score;
  recurrence().score(records, score);
  EXPECT_EQ(value_of(score, "the graft against five tries", "times fewer tokens decoded"), 5);
  EXPECT_EQ(value_of(score, "the graft against five tries", "times fewer CPU-seconds"), 5);
}

TEST(Score, ExactnessFailsOnOtherLogitsAndOnARunThatGraftedNothing) {
  const auto outcomes = [](const char* hash, double grafted) {
    Score score;
    const Record warm{
        .arm = "grafted",
        .item = "1",
        .logits_sha256 = hash,
        .numbers = {
            {"prompt_tokens", 99}, {"grafted_tokens", grafted}, {"kl", 0}, {"same_argmax", 1}}};
    exactness().score({{"cold", "1", "ab"}, warm}, score);
    return std::pair(score.judge(exactness().criteria[0]), score.judge(exactness().criteria[1]));
  };
  EXPECT_EQ(outcomes("ab", 90), std::pair(Outcome::Holds, Outcome::Holds));
  EXPECT_EQ(outcomes("cd", 0), std::pair(Outcome::Fails, Outcome::Fails));
}

TEST(Plot, PlacesPointsOnLogarithmicAxes) {
  const std::string svg =
      to_svg({"t", {"x", true}, {"y", true}, {{"s", {{1, 10}, {10, 100}, {100, 1000}}}}});
  EXPECT_THAT(svg, HasSubstr(R"(points="82.0,284.0 263.0,172.0 444.0,60.0 ")"));
}

TEST(Inputs, ReadyProgramsMakeTheLibraryAndTheRestIsHeldOut) {
  const test::TempDir dir;
  write(dir / "a.csv", "Question;Answer\nWho?;Ada\nWhat is 2 + 3?;#### 5\n");
  write(dir / "b.json", R"j([{"id": "x", "question": "1?", "answer": 1, "program": "print(1)"},
    {"id": "x", "question": "2?", "answer": 2, "program": "print(2)",
     "variants": [{"question": "3?", "answer": 3}, {"question": "5?", "answer": null}], "lookalike": {"question": "4?", "answer": 4}}])j");
  write(dir / "notes/c.txt", "Some prose.\r\n");
  const Inputs inputs = Inputs::load({&dir.path(), 1});
  EXPECT_EQ(inputs.text, "Some prose.");
  EXPECT_THAT(inputs.held_out(9), ElementsAre(has_id("a-2"), has_id("a-1")));
  EXPECT_EQ(inputs.held_out(9)[0].answer, "5");
  const std::vector<Family> library = inputs.library(1);
  ASSERT_EQ(library.size(), 2U);
  EXPECT_NE(library[0].id, library[1].id);
  EXPECT_EQ(library[0].variants.at(0).answer, "3");
  EXPECT_EQ(library[0].lookalikes.at(1).answer, "4");

  write(dir / "again.jsonl", inputs.tasks_as_json_lines());
  EXPECT_EQ(Inputs::load(std::array{dir / "again.jsonl"}).tasks_as_json_lines(),
            inputs.tasks_as_json_lines());

  const Inputs unsolved = Inputs::load(std::array{dir / "a.csv"});
  EXPECT_THAT(unsolved.library(1), ElementsAre(has_id("a-1")));
  EXPECT_THAT(unsolved.held_out(1), ElementsAre(has_id("a-2")));
}

TEST(Inputs, EveryThirdTaskIsHeldOutWhereNoneHasAProgram) {
  Inputs inputs;
  for (const char* id : {"1", "2", "3", "4", "5", "6", "7"})
    inputs.tasks.push_back({{id, id, "0"}});
  EXPECT_THAT(inputs.library(6), ElementsAre(has_id("1"), has_id("2"), has_id("4"), has_id("5")));
  EXPECT_THAT(inputs.unseen(6), ElementsAre(has_id("3"), has_id("6")));
  EXPECT_THAT(inputs.unseen(50), ElementsAre(has_id("3"), has_id("6")));
}

TEST(EnergyMeter, AddsThePackagesAcrossAWrapAndElseCountsCpuSeconds) {
  const test::TempDir dir;
  EXPECT_EQ(EnergyMeter(false, dir.path()).unit(), "cpu_seconds");

  const auto zone = [&](const std::string& number, const char* name, const char* microjoules) {
    write(dir / ("intel-rapl:" + number + "/name"), name);
    write(dir / ("intel-rapl:" + number + "/max_energy_range_uj"), "10000000\n");
    write(dir / ("intel-rapl:" + number + "/energy_uj"), microjoules);
  };
  zone("0", "package-0", "9000000");
  zone("1", "psys", "0");
  zone("2", "package-1", "1000000");
  EnergyMeter meter(false, dir.path());
  zone("0", "package-0", "1000000");
  zone("1", "psys", "7000000");
  zone("2", "package-1", "1500000");
  EXPECT_EQ(meter.source(), "RAPL");
  EXPECT_EQ(meter.unit(), "joules");
  EXPECT_DOUBLE_EQ(meter.lap(), 2.5);
  EXPECT_EQ(meter.lap(), 0);
}

}  // namespace
}  // namespace kvgraft::experiments
