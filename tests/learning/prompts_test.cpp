#include "learning/prompts.h"

#include <gmock/gmock.h>

namespace kvgraft::knowledge {
namespace {

TEST(Prompts, AGuessGraftsTheNearestDepositAndEndsWithWorkedExamples) {
  const Deposit near = Deposit::of({.question = "Triple 4.", .program = "x=4\nprint(3*x)"}, "12");
  const Task task{.question = "Triple 5, and add 1."};
  const auto texts = [](const Dialogue& dialogue) {
    std::vector<std::string> all;
    all.reserve(dialogue.messages.size());
    for (const Message& message : dialogue.messages) all.push_back(message.content);
    return all;
  };
  std::vector<std::string> expected = texts(deposit_dialogue(near));
  const std::vector<std::string> alone = texts(solve_dialogue(task));
  expected.insert(expected.end(), alone.begin() + 1, alone.end());
  EXPECT_EQ(texts(solve_dialogue(task, &near)), expected);
  EXPECT_EQ(solve_dialogue(task, &near).owner, near.owner());
}

}  // namespace
}  // namespace kvgraft::knowledge
