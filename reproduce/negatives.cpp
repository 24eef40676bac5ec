// Row 12: where a library is of no use.

#include <fmt/format.h>

#include "reproduce/flywheel.h"

namespace kvgraft::experiments {
namespace {

constexpr const char* kEasyBare = "easy, bare";
constexpr const char* kEasyGrafted = "easy, grafted";
constexpr const char* kProcedure = "procedure";
constexpr const char* kAlone = "alone";
constexpr const char* kCrowded = "crowded";
constexpr size_t kMostExamples = 20;

constexpr const char* kAdvice =
    "To solve a problem, first list what is given and what is asked. Then choose the operations "
    "that lead from the one to the other, carry them out one step at a time, and check that the "
    "result is reasonable. End with the answer.";

Family easy_task(size_t number) {
  const size_t had = 2 + number % 8;
  const size_t bought = 3 + number / 8;
  return {
      Question{fmt::format("easy/{}", number),
               fmt::format("Mia has {} apples and buys {} more. How many apples does she have now?",
                           had, bought),
               std::to_string(had + bought)},
      fmt::format("had = {}\nbought = {}\nprint(had + bought)\n", had, bought)};
}

void run_negatives(Lab& lab) {
  constexpr const char* kTenant = "easy";
  const size_t samples = lab.sizes().bare_samples;
  deposit_for(lab, kTenant, easy_task(0));
  for (size_t number = 1; number <= samples; ++number) {
    const Family task = easy_task(number);
    lab.observe(kEasyBare, task.id, [&] { return ask(lab, task, {.via = Via::Bare}); });
    lab.observe(kEasyGrafted, task.id,
                [&] { return ask(lab, task, {.via = Via::Graft}, kTenant); });
  }

  const AskOptions advised{.via = Via::Bare, .history = {{"system", kAdvice}}};
  for (const Family& task : first(samples, lab.inputs().library(lab.sizes().samples))) {
    lab.observe(kBare, task.id, [&] { return ask(lab, task, {.via = Via::Bare}); });
    lab.observe(kProcedure, task.id, [&] { return ask(lab, task, advised); });
  }

  const std::vector<Deposit> block = one_block(lab, deposits(lab), kMostExamples);
  for (const Deposit& deposit : block) {
    const Family& own = deposit.family;
    lab.observe(kAlone, own.id, [&] { return read_back(lab, {&deposit, 1}, own); });
    lab.observe(kCrowded, own.id, [&] { return read_back(lab, block, own); });
  }
}

void score_negatives(const Records& records, Score& score) {
  const auto compare = [&](const char* row, const char* arm_without, const char* arm_with) {
    const Records without = in_arm(records, arm_without);
    const Records with = in_arm(records, arm_with);
    score.row(row)
        .share("correct without", without, is_correct)
        .share("correct with", with, is_correct)
        .number(kGain, gain(with, without), with.size());
  };
  score.table("what is added");
  compare("a deposit, for easy sums", kEasyBare, kEasyGrafted);
  compare("a general procedure", kBare, kProcedure);
  compare("the other examples", kAlone, kCrowded);
}

}  // namespace

Experiment negatives() {
  return {
      .row = 12,
      .name = "negatives",
      .method =
          "Give the model a deposit for sums that it should have mastered; give it general "
          "advice in place of a solution; and have it recall a deposit's answer, first from "
          "that deposit alone and then from a block of up to 20.",
      .paper = "No gain on mastered tasks; a loss from a general procedure; 5 of 20 recalled†.",
      .criteria = {{"Mastered tasks gain nothing", "a deposit, for easy sums", kGain, "<=", 0},
                   {"A general procedure gains nothing", "a general procedure", kGain, "<=", 0},
                   {"A crowded block is recalled less well", "the other examples", kGain, "<", 0}},
      .run = run_negatives,
      .score = score_negatives};
}

}  // namespace kvgraft::experiments
