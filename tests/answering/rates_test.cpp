// The rates of right and wrong answers on a small, model-written set, with the default model's
// replies as they were recorded.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "answering/execute.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "fit/exam.h"
#include "fixture.h"
#include "learning/learn.h"
#include "support/faults.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

std::string fit_fixture(std::string_view name) {
  return read_file(test::fixture("fit") / name, 1 << 20);
}

/// Replies as it was recorded to, or has `model` reply and records that.
class RecordedReader : public Reader {
 public:
  double odds_of_yes(const Dialogue& dialogue) override {
    if (model != nullptr) replies[name_of(dialogue)] = model->odds_of_yes(dialogue);
    return replies.at(name_of(dialogue));
  }
  std::string next_line(const Dialogue& dialogue) override {
    if (model != nullptr) replies[name_of(dialogue)] = model->next_line(dialogue);
    return replies.at(name_of(dialogue));
  }

  Reader* model = nullptr;
  nlohmann::json replies;

 private:
  /// What is particular to the dialogue, and a hash of the rest.
  static std::string name_of(const Dialogue& dialogue) {
    Sha256 hash;
    for (const Message& message : dialogue.messages) hash.field(message.content);
    hash.field(dialogue.opening).field(dialogue.grammar);
    const std::string question =
        dialogue.owner.empty() ? "" : dialogue.messages.back().content + "\n";
    return question + dialogue.opening.substr(dialogue.shared_opening) + " #" +
           to_hex(hash.finish()).substr(0, 8);
  }
};

void expect_the_rates(BareSession& session, Reader& reader) {
  for (const TaskRecord& record : parse_tasks(fit_fixture("tasks.jsonl"))) {
    const LearnOptions options{
        .solve = false, .attach = test::fixture("../../examples/orders.csv"), .confirmed = true};
    ASSERT_EQ(learn(session, record.task, options).status, LearnStatus::Deposited)
        << record.task.id;
  }
  const std::optional<double> threshold = take_exam(reader);
  ASSERT_TRUE(threshold);
  const Judge judge{&reader, *threshold};
  const auto answer_to = [&](const std::string& question, std::span<const Message> history = {}) {
    Fitting fitting = fit_question(
        session, question,
        {.today = today_or("2026-04-02"), .judge = [&] { return &judge; }, .history = history});
    if (fitting.fits.empty() || !fitting.fits.front().missing().empty())
      return std::optional<std::string>();
    return execute(session, {Plan::Run{std::move(fitting.fits)}}, question, {.only_known = true})
        .answer.answer;
  };

  size_t fitting = 0;
  std::vector<std::string> missed;
  for (const auto& [line, task, error] : parse_tasks(fit_fixture("asked.jsonl"))) {
    const std::optional<std::string> answer = answer_to(task.question);
    fitting += task.answer.empty() ? 0 : 1;
    if (!answer && !task.answer.empty()) missed.push_back(task.question);
    EXPECT_TRUE(!answer || same_answer(task.answer, *answer)) << task.question << ": " << *answer;
  }
  EXPECT_GE(fitting, 13);
  EXPECT_LE(100 * missed.size(), 15 * fitting) << testing::PrintToString(missed);

  const std::array earlier = {from_user("What are the total sales in Oslo?"),
                              from_assistant("Some.")};
  EXPECT_EQ(answer_to("What about Porto?", earlier), "310");
  EXPECT_EQ(answer_to("Is it warm in Porto?", earlier), std::nullopt);
}

// A long run asks the model itself. With KVGRAFT_TEST_RECORD, its replies become the recorded ones.
TEST(Rates, HoldWithTheRepliesOfTheDefaultModel) {
  const bool records = environment("KVGRAFT_TEST_RECORD").has_value();
  BareSession session;
  Judges judges;
  ModelJudge model(session, judges, session.request(), true);
  RecordedReader reader;
  if (records || test::is_long_run()) {
    ASSERT_NE(model.get(), nullptr);
    reader.model = model.get()->reader;
  } else {
    reader.replies = nlohmann::json::parse(fit_fixture("replies.json"));
  }
  expect_the_rates(session, reader);
  if (records)
    write_file(test::fixture("fit") / "replies.json", bytes_of(reader.replies.dump(1) + "\n"),
               File::Access::Umask);
  EXPECT_EQ(reader.replies, nlohmann::json::parse(fit_fixture("replies.json")));
}

}  // namespace
}  // namespace kvgraft::knowledge
