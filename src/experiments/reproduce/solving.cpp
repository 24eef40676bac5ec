// Rows 5 and 6: what effort buys the bare model, and what the library saves of that effort.

#include <fmt/format.h>

#include <algorithm>

#include "experiments/reproduce/flywheel.h"
#include "learning/vote.h"

namespace kvgraft::experiments {
namespace {

constexpr std::string_view kTry = "try ";

Record numbered_try(Lab& lab, const Question& question, size_t attempt) {
  return as(fmt::format("{}{}", kTry, attempt + 1), bare_try(lab, question, attempt));
}

/// The bare tries at the same item as `record`, in their order.
Records tries_at(const Record& record, const Records& records) {
  return where(records, [&](const Record& other) {
    return other.item == record.item && other.arm.starts_with(kTry);
  });
}

// Row 5

constexpr const char* kCode = "code";
constexpr const char* kWithLibrary = "library";
constexpr std::array kGroups = {"the library's own questions (recall)", "never deposited"};

void climb(Lab& lab, const Question& question, bool held_out) {
  const auto record = [&](Record result) {
    result.numbers["held_out"] = held_out ? 1 : 0;
    lab.record(result);
  };
  for (size_t attempt = 0; attempt < kTries; ++attempt)
    record(numbered_try(lab, question, attempt));
  const Task task{.question = question.question};
  record(as(kCode, write_and_run(lab, question, knowledge::solve_dialogue(task))));
  record(as(kWithLibrary, best_answer(lab, question)));
}

void run_ladder(Lab& lab) {
  const size_t samples = lab.sizes().bare_samples;
  for (const Deposit& deposit : first(samples, fill_library(lab)))
    climb(lab, deposit.family, false);
  std::vector<Question> held_out = lab.inputs().held_out(lab.sizes().samples);
  std::erase_if(held_out, [](const Question& question) { return question.answer.empty(); });
  for (const Question& question : first(samples, held_out)) climb(lab, question, true);
}

/// The majority's answer. With the gate, the vote ends as soon as it is decided.
Record vote(const Records& tries, bool gate) {
  knowledge::Vote vote(tries.size());
  size_t used = 0;
  while (used < tries.size() && !(gate && vote.is_decided())) vote.add(tries[used++].answer);
  return combined(tries[vote.winner()], std::span(tries).first(used));
}

void score_rungs(const Records& records, Score& score) {
  const Records greedy = in_arm(records, "try 1");
  const Records library = in_arm(records, kWithLibrary);
  score.row("one try").answers(greedy).share("cut off", greedy, number_is("cut_off", 1));
  for (const bool gate : {false, true}) {
    Records votes;
    for (const Record& record : greedy) votes.push_back(vote(tries_at(record, records), gate));
    score.row(gate ? "vote, with a confidence gate" : "vote of five").answers(votes);
  }
  score.row("write and run code").answers(in_arm(records, kCode));
  score.row("with the library").answers(library);
}

void score_ladder(const Records& records, Score& score) {
  for (const int held_out : {0, 1}) {
    score.table(kGroups[held_out]);
    score_rungs(where(records, number_is("held_out", held_out)), score);
  }
  score.table("the library against one try");
  for (const int held_out : {0, 1}) {
    const Records group = where(records, number_is("held_out", held_out));
    const Records library = in_arm(group, kWithLibrary);
    score.row(kGroups[held_out])
        .share("routed", library, [](const Record& record) { return record.basis != "model"; })
        .number(kGain, gain(library, in_arm(group, "try 1")), library.size());
  }
}

// Row 6

constexpr const char* kRecalled = "recalled";

void run_recurrence(Lab& lab) {
  const std::vector<Deposit> library = deposits(lab);
  for (const Deposit& deposit : first(lab.sizes().samples, library)) {
    lab.record(as(kRecalled, ask(lab, deposit.family, {})));
    lab.record(as(kGraft, ask(lab, deposit.family, {.via = Via::Graft})));
    lab.record(as(kPaste, ask(lab, deposit.family, {.via = Via::Paste})));
  }
  const size_t samples = std::min(lab.sizes().samples, lab.sizes().bare_samples);
  for (const Deposit& deposit : first(samples, library)) {
    for (size_t attempt = 0; attempt < kTries; ++attempt) {
      const Record record = numbered_try(lab, deposit.family, attempt);
      lab.record(record);
      if (is_correct(record)) break;
    }
  }
}

void score_hard_ones(const Records& records, Score& score) {
  Records failures;
  Records grafts;
  for (const Record& graft : in_arm(records, kGraft)) {
    const Records tries = tries_at(graft, records);
    if (tries.empty() || std::ranges::any_of(tries, is_correct)) continue;
    failures.push_back(combined(tries.front(), tries));
    grafts.push_back(graft);
  }
  if (failures.empty()) return;
  const auto ratio = [&](const std::string& name) {
    return total(failures, name) / total(grafts, name);
  };
  score.table("those that the bare model fails five times");
  score.row("five bare tries").answers(failures);
  score.row("from the graft").answers(grafts);
  score.table("saving");
  score.row("the graft against five tries")
      .number("times fewer tokens decoded", ratio("decoded_tokens"), grafts.size());
  const std::string energy = energy_number(grafts.front());
  score.number(energy == "joules" ? "times less energy" : "times fewer CPU-seconds", ratio(energy),
               grafts.size());
}

void score_recurrence(const Records& records, Score& score) {
  score.table("deposited questions");
  score.row("recalled, with no model").answers(in_arm(records, kRecalled));
  score_graft_and_paste(in_arm(records, kGraft), in_arm(records, kPaste), score);
  score_hard_ones(records, score);
}

}  // namespace

Experiment ladder() {
  return {.row = 5,
          .name = "ladder",
          .method =
              "Answer with one greedy try; a vote of five replies; the same vote, ended once it "
              "is decided; a program that the model writes; and the library. On the library's "
              "own questions that last is recall, so questions that were never deposited are "
              "scored apart.",
          .paper =
              "AIME 2025: 56.7%† in one try, 76.7%† by vote, 80.0% with code, and 93.3% with the "
              "library.",
          .criteria = {{"The library helps on its own questions", kGroups[0], kGain, ">", 0},
                       {"It helps on questions that it never held", kGroups[1], kGain, ">", 0}},
          .run = run_ladder,
          .score = score_ladder};
}

Experiment recurrence() {
  return {
      .row = 6,
      .name = "recurrence",
      .method =
          "Ask deposited questions again: by lookup, from the graft, and with the same text "
          "pasted. Set the graft's cost against five bare tries, where all five fail.",
      .paper = "8 of 8 in 61 tokens against 401,026: 6,574× fewer, and about 8,700× less energy.",
      .criteria = {{"Each deposit is recalled", "recalled, with no model", "correct", "=", 1, true},
                   paste_equals_graft(),
                   {"The graft answers all that five tries fail", "from the graft", "correct", "=",
                    1}},
      .run = run_recurrence,
      .score = score_recurrence};
}

}  // namespace kvgraft::experiments
