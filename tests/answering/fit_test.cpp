// The steps of fit, with a judge that says what each test wants it to.

#include "fit/fit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "deposits/declared.h"
#include "deposits/edits.h"
#include "deposits/wording.h"
#include "fixture.h"
#include "scripted_reader.h"

namespace kvgraft::knowledge {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class FitTest : public testing::Test {
 protected:
  Deposit deposit(const std::string& id, const std::string& question,
                  const std::string& program = "print(1)", const std::string& answer = "1") {
    return put(Deposit::of({.id = id, .question = question, .program = program}, answer));
  }

  void declare(const std::string& id, const std::string& question, const std::string& arguments,
               const std::string& parameters = "") {
    Deposit one = Deposit::of({.id = id, .program = "print('" + id + "')"}, id);
    one.declared = {question, arguments, parameters};
    one.question = declared_signature(*one.declared).question.text;
    put(one);
  }

  Deposit put(Deposit one) {
    sqlite::Transaction transaction(session.library().database());
    deposits::put(session.library(), one, {"tester"});
    transaction.commit();
    return one;
  }

  Fitting fitting(std::string_view question, const std::vector<std::string>& earlier = {}) {
    std::vector<Message> history;
    for (const std::string& turn : earlier)
      history.insert(history.end(), {from_user(turn), from_assistant("So.")});
    const Judge judge{&reader, 0};
    return fit_question(session, question,
                        {.today = std::chrono::year(2026) / 12 / 29,
                         .judge = [&] { return has_judge ? &judge : nullptr; },
                         .history = history});
  }

  /// As "basis id: restated" for each deposit that fits.
  std::string fit(std::string_view question, const std::vector<std::string>& earlier = {}) {
    std::vector<std::string> all;
    for (const Fit& one : fitting(question, earlier).fits)
      all.push_back(fmt::format("{} {}: {}", to_string(one.basis), one.deposit.id, one.restated));
    return fmt::format("{}", fmt::join(all, " | "));
  }

  std::string objection(std::string_view question) {
    const Fitting found = fitting(question);
    return found.fits.empty() ? found.explanation.at(1) : "it fits";
  }

  void deposit_examples() {
    deposit("tank", "A pump fills a tank of 840 litres at 35 litres a minute. How long is that?",
            "size = 840\nrate = 35\nprint(size / rate)", "24");
    deposit("coat", "A coat costs $250. The shop takes 20% off. What does the customer pay?",
            "price = 250\noff = 20\nprint(price - price * off / 100)", "200");
  }

  void expect_the_steps_without_a_model() {
    EXPECT_THAT(fit("a coat costs $250.  The shop takes 20% off. What does the customer pay"),
                HasSubstr("recalled coat"));
    EXPECT_THAT(
        fit("A coat costs $99.50. The shop takes five percent off. What does the customer pay?"),
        HasSubstr("rebound coat: A coat costs $99.5. The shop takes 5% off."));
    EXPECT_THAT(fit("A coat costs $9.\u00a0The shop takes 5% off. What does the customer pay?"),
                HasSubstr("rebound coat"));
    EXPECT_EQ(fitting("How long is it for a pump that fills a tank of 60 litres?").near.at(0).id,
              "tank");
    EXPECT_THAT(fitting("Which king granted its royal charter?").near, IsEmpty());
  }

  BareSession session;
  ScriptedReader reader;
  bool has_judge = false;
};

TEST_F(FitTest, FindsTheSameAmongMoreRowsThanItScores) {
  const std::vector<std::string> common = {"shop",    "costs",    "litres",
                                           "minutes", "customer", "tank"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  sqlite::Transaction transaction(session.library().database());
  for (int i = 0; i < 4000; ++i) {
    if (i == 2000) deposit_examples();
    deposit("",
            fmt::format("How many {} go with item x{} for its {}?",
                        common[random() % common.size()], i, common[random() % common.size()]),
            "");
  }
  transaction.commit();
  expect_the_steps_without_a_model();
}

TEST_F(FitTest, ReadsAQuestionAsTextNotAsAQuery) {
  deposit_examples();
  for (const char* question : {"\"", "NEAR(x* OR ^y) text:z", "'; DROP TABLE entries; --", "?"})
    EXPECT_EQ(fit(question), "") << question;
  expect_the_steps_without_a_model();
}

TEST_F(FitTest, TheSameBytesWinAndOtherFormsAreRecalledOnlyIfAllAgree) {
  deposit("one", "Say it back: red fox?", "", "a");
  deposit("two", "Say it back:  red fox?", "", "a");
  EXPECT_THAT(fit("Say it back:   red fox?"), HasSubstr("recalled"));
  deposit("two", "Say it back:  red fox?", "", "b");
  EXPECT_THAT(fit(" Say it back: red fox?\n"), HasSubstr("recalled one"));
  EXPECT_THAT(fit("Say it back:  red fox?"), HasSubstr("recalled two"));
  EXPECT_EQ(fit("Say it back:   red fox?"), "");
}

TEST_F(FitTest, TypingInOneCaseIsAStyleAndChangingSomeWordsIsNot) {
  deposit("ann", "Ann sows 80 seeds. How many does Ann reap?");
  for (const char* same :
       {"ann sows 80 seeds. how many does ann reap", "ANN SOWS 80 SEEDS. HOW MANY DOES ANN REAP?",
        "Ann sows 80 seeds.\nhow many does Ann reap?"}) {
    EXPECT_THAT(fit(same), HasSubstr("recalled")) << same;
  }
  deposit("gene", "Cross AABB with aabb. Which of 80 plants show it?", "n = 80\nprint(n / 4)",
          "20");
  EXPECT_THAT(fit("Cross AABB with aabb. Which of 60 plants show it?"), HasSubstr("rebound"));
  for (const char* other : {"Cross Aabb with aabb. Which of 80 plants show it?",
                            "Cross aabb with aabb. Which of 60 plants show it?",
                            "cross aabb with aabb. which of 80 plants show it?"}) {
    EXPECT_EQ(fit(other), "") << other;
  }
}

TEST_F(FitTest, TextThatTheProgramQuotesMustBeSpelledAlike) {
  deposit("cat", "Repeat Tom cat 3 times?", "n = 3\nprint('Tom cat' * n)");
  deposit("dog", "What do 3 dogs of Tom weigh?", "# Tom's dogs\nn = 3\nprint(f'{n * 9}')");
  EXPECT_THAT(fit("repeat Tom cat 3 times"), HasSubstr("recalled"));
  EXPECT_THAT(fit("Repeat Tom cat 2 times?"), HasSubstr("rebound"));
  EXPECT_EQ(fit("repeat tom cat 3 times?"), "");
  EXPECT_EQ(fit("Repeat Tom  cat 2 times?"), "");
  EXPECT_THAT(fit("what do 4 dogs of tom weigh?"), HasSubstr("rebound"));
}

TEST_F(FitTest, TheSameWordingConvertsUnitsAndTakesNoOtherChange) {
  declare("post", "What is a parcel of {w} kg worth at ${p}?", R"({"w": 12, "p": 3})");
  EXPECT_EQ(fit("What is a parcel of 2,5kg worth at $4?"),
            "rebound post: What is a parcel of 2.5 kg worth at $4?");
  const Fit pounds = fitting("What is a parcel of 10 lb worth at $3?").fits.at(0);
  EXPECT_THAT(pounds.notes, ElementsAre("Read 10 lb as 4.5359237 kilogram."));
  EXPECT_EQ(pounds.pattern, "What is a parcel of 12 kg worth at $3?");
  EXPECT_THAT(fitting("What is a parcel of 5 kg worth at $1.250?").fits.at(0).ambiguous,
              ElementsAre("Does 1.250 mean 1.25 or 1250?"));
  for (const char* other :
       {"What is a parcel of 10 km worth at $3?", "What is a parcel of 10 worth at $3?",
        "What is a parcel of 10 kg worth at €3?", "What is a parcel of 10 kg worth at $3%?"}) {
    EXPECT_EQ(fit(other), "") << other;
  }
  declare("wait", "Wait {s} seconds", R"({"s": 5})", R"({"s": {"type": "number"}})");
  EXPECT_EQ(fit("Wait 2 minutes"), "");
}

TEST_F(FitTest, FreeTextSwallowsNoMeaning) {
  declare("prof", "What does Prof. {name} teach?", R"({"name": "Kim"})");
  EXPECT_EQ(fit("What does Prof. Lee teach?"), "rebound prof: What does Prof. Lee teach?");
  EXPECT_EQ(fit("What does Prof. Lee not teach?"), "");
  has_judge = true;
  reader.lines = {" Lee", " van Dam"};
  reader.says = [](const std::string& pair) { return pair.find("not") == std::string::npos; };
  EXPECT_THAT(objection("What does Prof. Lee not teach?"),
              HasSubstr("it would answer \"What does Prof. Lee teach?\""));
  EXPECT_EQ(fit("What does Prof. van Dam teach?"), "adapted prof: What does Prof. van Dam teach?");
}

TEST_F(FitTest, NoJudgeIsAskedAboutWhatCannotBeGrounded) {
  has_judge = true;
  deposit("sum", "What is 1+1?", "");
  EXPECT_THAT(objection("What is 21+1?"), HasSubstr("no place for 21"));
  deposit_examples();
  declare("off", "Turn the light off", "{}");
  declare("dim", "Dim the light in the {room}", R"({"room": "hall"})",
          R"({"room": {"enum": ["hall", "attic"]}})");
  EXPECT_THAT(
      objection("A coat costs $250. The shop takes 20% off, and $7. What does the customer pay?"),
      HasSubstr("no place for"));
  EXPECT_THAT(objection("A pump fills a tank of 840 litres at 35 kg a minute. How long is that?"),
              HasSubstr("no place for 35 kg"));
  EXPECT_THAT(reader.judged, IsEmpty());
  EXPECT_THAT(fit("Turn the attic light off"), testing::Not(HasSubstr("off:")));
}

TEST_F(FitTest, AWordThatRetellsTheWordingsOwnNumberIsNoArgument) {
  has_judge = true;
  declare("pay", "Sundays pay twice the rate. What do {hours} shifts bring?", R"({"hours": 5})");
  EXPECT_THAT(fit("Sundays pay double the rate. What do four shifts bring?"),
              HasSubstr("do 4 shifts"));
  EXPECT_THAT(fit("Sundays pay double the rate. What do two shifts bring?"),
              HasSubstr("do 2 shifts"));
  EXPECT_THAT(
      fitting("Sundays pay double the rate. What do the shifts bring?").fits.at(0).missing(),
      ElementsAre("hours"));
}

TEST_F(FitTest, ACopiedTextLosesTheWordsBesideItsBlank) {
  has_judge = true;
  declare("stop", "Cancel the {name} timer", R"({"name": "tea"})");
  reader.lines = {" the Big Pizza timer"};
  EXPECT_THAT(fit("Stop the Big Pizza timer now"), HasSubstr("Cancel the Big Pizza timer"));
}

TEST_F(FitTest, TheJudgeMustAgreeInBothOrders) {
  has_judge = true;
  deposit_examples();
  const char* reworded = "With 15% off, what does the customer pay for a coat of $80?";
  EXPECT_EQ(fit(reworded),
            "adapted coat: A coat costs $80. The shop takes 15% off. What does the customer pay?");
  EXPECT_EQ(reader.judged.size(), 2);
  EXPECT_THAT(reader.grammars, IsEmpty()) << "the units leave no choice";
  for (const char* first : {"A: With", "A: A coat"}) {
    reader.says = [&](const std::string& pair) { return pair.starts_with(first); };
    EXPECT_EQ(fit(reworded), "");
  }
}

TEST_F(FitTest, TheModelChoosesAmongTheQuestionsOwnValues) {
  has_judge = true;
  deposit_examples();
  const char* reworded =
      "How long does a pump of 20 litres a minute take to fill a tank of 500 litres?";
  reader.lines = {" 500", " 77"};
  EXPECT_THAT(fit(reworded), HasSubstr("a tank of 500 litres at 20 litres"));
  EXPECT_THAT(reader.grammars, ElementsAre(R"(root ::= " 20\n" | " 500\n")"
                                           "\n"));
  EXPECT_EQ(fit(reworded), "");
}

TEST_F(FitTest, TheJudgeIsSparedTheSentencesThatBothHave) {
  has_judge = true;
  deposit("fee", "You are the desk of a rowing club. Be brief.\n\nHow much is the fee?", "");
  fit("You are the desk of a rowing club. Be brief.\n\nWhere can I park?");
  EXPECT_THAT(reader.judged.at(0),
              testing::StartsWith("A: Where can I park?\nB: How much is the fee?"));
}

TEST_F(FitTest, TheJudgeSeesNamesInQuotationMarks) {
  has_judge = true;
  declare("dim", "Dim {room} to {level}%", R"({"room": "Hall", "level": 5})",
          R"({"room": {"enum": ["Hall", "Attic"]}})");
  for (const char* question : {"dim attic, 20%", "dim \"attic\", 20%"}) {
    reader.judged.clear();
    EXPECT_EQ(fit(question), "adapted dim: Dim Attic to 20%");
    EXPECT_THAT(reader.judged.at(1),
                testing::StartsWith("A: Dim \"Attic\" to 20%\nB: dim \"Attic\", 20%\n"));
  }
}

TEST_F(FitTest, AQuestionGivesNoOrderAndAnOrderAsksNoQuestion) {
  has_judge = true;
  reader.says = [](const std::string& text) {
    return !text.starts_with("Text:") || text.starts_with("Text: Is");
  };
  declare("lock", "Lock the front door", "{}");
  EXPECT_THAT(fit("Lock the front door now"), HasSubstr("adapted lock"));
  EXPECT_THAT(objection("Is the front door locked?"), HasSubstr("is an order"));
  declare("state", "Is the garage open?", "{}");
  EXPECT_THAT(fit("Is our garage open?"), HasSubstr("adapted state"));
  EXPECT_THAT(objection("Open the garage"), HasSubstr("is an order"));
}

TEST_F(FitTest, AWholeQuestionIsNoName) {
  has_judge = true;
  declare("play", "Play the album {name}", R"({"name": "Blue"})");
  reader.lines = {" Put on the album Red", " Red"};
  EXPECT_THAT(objection("Put on the album Red!"), HasSubstr("is no name or text"));
  EXPECT_EQ(fit("Put on the album Red!"), "adapted play: Play the album Red");
}

TEST_F(FitTest, AConstantOfTheCodeDoesNotReplaceANumberOfTheWording) {
  has_judge = true;
  deposit("jar", "A jar costs $7 less $4. What do 20 jars cost?", "n = 20\nprint(3 * n)", "60");
  reader.lines = {" 50"};
  EXPECT_THAT(fit("A jar costs $7 less $4, so $3. What do 50 jars cost?"), HasSubstr("do 50 jars"));
  EXPECT_THAT(objection("A jar costs $7 less $3. What do 50 jars cost?"),
              HasSubstr("no place for"));
}

TEST_F(FitTest, ALackingValueIsAskedForAndTheNextTurnSuppliesIt) {
  has_judge = true;
  deposit_examples();
  const std::string lacking =
      "A coat costs $90. The shop takes some off. What does the customer pay?";
  EXPECT_THAT(fitting(lacking).fits.at(0).missing(), ElementsAre("off"));
  const std::string whole =
      "adapted coat: A coat costs $90. The shop takes 30% off. What does the customer pay?";
  EXPECT_EQ(fit("30", {lacking}), whole);
  EXPECT_EQ(fit("und 30%?", {lacking, "10"}), whole);
  EXPECT_EQ(fitting("30", {lacking}).fits.at(0).pattern, "");
}

TEST_F(FitTest, AFollowUpInMoreWordsNeedsTheJudge) {
  deposit_examples();
  const std::vector<std::string> earlier = {
      "A coat costs $90. The shop takes 10% off. What does the customer pay?"};
  EXPECT_THAT(fit("And $70?", earlier), HasSubstr("costs $70. The shop takes 10% off"));
  EXPECT_EQ(fit("Who would lend me $70?", earlier), "");
  EXPECT_EQ(fit("And $70?", {earlier[0], "Tell me a story."}), "");
  has_judge = true;
  reader.says = [](const std::string& pair) { return pair.find("Suppose") != std::string::npos; };
  EXPECT_THAT(fit("Suppose it were $70", earlier), HasSubstr("costs $70"));
  EXPECT_EQ(fit("Who would lend me $70?", earlier), "");
}

TEST_F(FitTest, APeriodBoundsARangeOfDates) {
  has_judge = true;
  std::ofstream(session.dir / "t.csv") << "day\n2026-01-05\n";
  Deposit query =
      Deposit::of({.id = "sales",
                   .question = "Sales between 2026-01-01 and 2026-01-31?",
                   .sql = "SELECT count(*) FROM t WHERE day BETWEEN '2026-01-01' AND '2026-01-31'"},
                  "1");
  query.file = "t.csv";
  query.path = session.dir / "t.csv";
  put(query);
  EXPECT_EQ(fit("Sales last quarter?"), "adapted sales: Sales between 2026-07-01 and 2026-09-30?");
  EXPECT_EQ(fit("Sales between yesterday and today?"),
            "rebound sales: Sales between 2026-12-28 and 2026-12-29?");
}

TEST_F(FitTest, ARejectionHoldsForAllWordingsOfTheFunction) {
  has_judge = true;
  const std::string code = "n = 7\nprint(n * n)";
  const Deposit one = deposit("one", "What is the square of 7?", code, "49");
  deposit("two", "Give me the square of 7.", code, "49");
  const std::string question = "Tell me the square root of 9.";
  EXPECT_EQ(fitting(question).fits.size(), 1) << "they make the same call";
  sqlite::Transaction transaction(session.library().database());
  deposits::rule(session.library(), one,
                 {question_hash(question), Ruling::Verdict::Rejected, question}, {"tester"});
  transaction.commit();
  EXPECT_EQ(fit(question), "");
  EXPECT_EQ(fit("Tell me the square root of 16, please."), "");
}

TEST_F(FitTest, ADepositKeepsAnyNumberOfWordings) {
  const Deposit text = deposit("open", "When do you open?", "");
  sqlite::Transaction transaction(session.library().database());
  for (int i = 0; i < 600; ++i) {
    const std::string question = fmt::format("Opening hours of branch {}?", i);
    deposits::rule(session.library(), text,
                   {question_hash(question), Ruling::Verdict::Confirmed, question, question},
                   {"tester"});
  }
  transaction.commit();
  for (const char* question : {"Opening hours of branch 0?", "opening hours of branch 599"})
    EXPECT_THAT(fit(question), HasSubstr("recalled open"));
}

TEST_F(FitTest, CheckDerivesTheIndexOfAnotherReleaseAgain) {
  deposit_examples();
  session.library().database().execute(
      "UPDATE wordings SET canonical = 0, shape = 0; UPDATE solutions SET signature = '0 {}'");
  EXPECT_TRUE(session.library().check(true).empty());
  expect_the_steps_without_a_model();
}

TEST_F(FitTest, ForgetsARemovedEntry) {
  deposit_examples();
  session.library().remove(std::array{session.library().find("tank").value()}, "tester");
  EXPECT_THAT(fitting("A pump fills a tank of 840 litres at 35 litres a minute.").near, IsEmpty());
  EXPECT_TRUE(session.library().check(false).empty());
}

}  // namespace
}  // namespace kvgraft::knowledge
