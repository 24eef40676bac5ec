#include "answering/router.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <stdexcept>

#include "answering/kinds.h"
#include "deposits/storage.h"
#include "support/paths.h"

namespace kvgraft::knowledge {
namespace {

/// A library with no models.
class BareSession : public Session {
 public:
  explicit BareSession(Library& library) : library_(library) {}

  const Options& options() const override { return options_; }
  Library& library() override { return library_; }
  Runtime& runtime() override { throw std::logic_error("routing needs no model"); }
  Runtime& teacher(const std::string& /*name*/) override { return runtime(); }
  runtime::Resources& resources() override { throw std::logic_error("routing needs no model"); }
  const engine::Encoder* embedder() override { return nullptr; }
  VectorCache& vectors() override { return vectors_; }
  Request request() const override { return {}; }
  bool has_room(size_t /*tokens*/) override { return false; }
  void forget(std::span<const std::string> /*owners*/) override {}

 private:
  Library& library_;
  Options options_;
  VectorCache vectors_;
};

class RouterTest : public testing::Test {
 protected:
  void deposit(const std::string& id, const std::string& question, const std::string& answer = "",
               const std::string& program = "print(1)") {
    sqlite::Transaction transaction(library.database());
    Solution solution{.task = Task{.id = id, .question = question, .program = program},
                      .answer = answer};
    solutions::put(library, solution);
    transaction.commit();
  }

  std::pair<Match, std::string> choice(std::string_view question) {
    BareSession session(library);
    const Routed routed = route(session, question, {.via = Via::Graft});
    return {routed.match, routed.route.source.value_or(Source{}).id};
  }

  void deposit_examples() {
    deposit("tank", "A pump fills a tank of 840 litres at 35 litres a minute. How long is that?",
            "24", "size = 840\nrate = 35\nprint(size / rate)");
    deposit("coat", "A coat costs $250. The shop takes 20% off. What does the customer pay?");
  }

  void expect_each_step() {
    const auto is = [](Match match, const char* id) { return std::pair(match, std::string(id)); };
    EXPECT_EQ(choice("a coat costs $250.  The shop takes 20% off. What does the customer pay"),
              is(Match::Exact, "coat"));
    EXPECT_EQ(choice("A coat costs $99.50. The shop takes 5% off. What does the customer pay?"),
              is(Match::SameWording, "coat"));
    EXPECT_EQ(choice("How many minutes for pumps filling tanks with 60 litres?"),
              is(Match::Example, "tank"));
    EXPECT_EQ(choice("Which king granted the shop its royal charter?"), is(Match::None, ""));
  }

  test::TempDir dir;
  Library library{dir.path(), "", all_kinds()};
};

TEST_F(RouterTest, TakesTheFirstStepThatApplies) {
  EXPECT_EQ(choice("Anything?").first, Match::None);
  deposit_examples();
  expect_each_step();
}

TEST_F(RouterTest, FindsTheSameAmongMoreRowsThanItScores) {
  const std::vector<std::string> common = {"shop",    "costs",    "litres",
                                           "minutes", "customer", "tank"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  sqlite::Transaction transaction(library.database());
  for (int i = 0; i < 4000; ++i) {
    if (i == 2000) deposit_examples();
    deposit("", fmt::format("How many {} go with item x{} for its {}?",
                            common[random() % common.size()], i, common[random() % common.size()]));
  }
  transaction.commit();
  expect_each_step();
}

TEST_F(RouterTest, ReadsAQuestionAsTextNotAsAQuery) {
  deposit_examples();
  for (const char* question : {"\"", "NEAR(x* OR ^y) text:z", "'; DROP TABLE entries; --", "?"}) {
    EXPECT_EQ(choice(question).first, Match::None) << question;
  }
  expect_each_step();
}

TEST_F(RouterTest, TheSameBytesWinAndOtherFormsAreRecalledOnlyIfAllAgree) {
  deposit("one", "Say it back: red fox?", "a");
  deposit("two", "Say it back:  red fox?", "a");
  EXPECT_EQ(choice("Say it back:   red fox?").first, Match::Exact);
  deposit("two", "Say it back:  red fox?", "b");
  EXPECT_EQ(choice(" Say it back: red fox?\n").second, "one");
  EXPECT_EQ(choice("Say it back:  red fox?").second, "two");
  EXPECT_EQ(choice("Say it back:   red fox?").first, Match::Example);
  EXPECT_EQ(solution_key("a\r\nb\rc"), solution_key("a\nb\nc"));
}

TEST_F(RouterTest, TypingInOneCaseIsAStyleAndChangingSomeWordsIsNot) {
  deposit("ann", "Ann sows 80 seeds. How many does Ann reap?");
  for (const char* same :
       {"ann sows 80 seeds. how many does ann reap", "ANN SOWS 80 SEEDS. HOW MANY DOES ANN REAP?",
        "Ann sows 80 seeds.\nhow many does Ann reap?"}) {
    EXPECT_EQ(choice(same).first, Match::Exact) << same;
  }
  deposit("gene", "Cross AABB with aabb. Which of 80 plants show it?");
  for (const char* other : {"Cross Aabb with aabb. Which of 80 plants show it?",
                            "Cross aabb with aabb. Which of 60 plants show it?",
                            "cross aabb with aabb. which of 80 plants show it?"}) {
    EXPECT_EQ(choice(other).first, Match::Example) << other;
  }
}

TEST_F(RouterTest, TextThatTheProgramQuotesMustBeSpelledAlike) {
  deposit("cat", "Repeat Tom cat 3 times?", "", "n = 3\nprint('Tom cat' * n)");
  deposit("dog", "What do 3 dogs of Tom weigh?", "", "# Tom's dogs\nprint(f'{3 * 9}')");
  EXPECT_EQ(choice("repeat Tom cat 3 times").first, Match::Exact);
  EXPECT_EQ(choice("Repeat Tom cat 2 times?").first, Match::SameWording);
  EXPECT_EQ(choice("repeat tom cat 3 times?").first, Match::Example);
  EXPECT_EQ(choice("Repeat Tom  cat 2 times?").first, Match::Example);
  EXPECT_EQ(choice("what do 4 dogs of tom weigh?").first, Match::SameWording);
}

TEST_F(RouterTest, CheckDerivesTheWordingsOfAnotherReleaseAgain) {
  deposit_examples();
  library.database().run("UPDATE wordings SET canonical = 0, shape = 0");
  EXPECT_TRUE(library.check(true).empty());
  expect_each_step();
}

TEST_F(RouterTest, ForgetsARemovedEntry) {
  deposit_examples();
  library.remove(std::array{library.find("tank").value()});
  EXPECT_EQ(choice("A pump fills a tank of 840 litres at 35 litres a minute.").first, Match::None);
  EXPECT_TRUE(library.check(false).empty());
}

}  // namespace
}  // namespace kvgraft::knowledge
