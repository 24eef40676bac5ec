// Rows 5 and 6: what effort buys the bare model, and what the library saves of that effort.

#include <fmt/format.h>

#include <algorithm>

#include "reproduce/flywheel.h"

namespace kvgraft::experiments {
namespace {

constexpr std::string_view kTry = "try ";

std::string arm_of_try(size_t index) { return fmt::format("{}{}", kTry, index + 1); }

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
  const auto observe = [&](const std::string& arm, const std::function<Record()>& make) {
    lab.observe(arm, question.id, [&] {
      Record record = make();
      record.numbers["held_out"] = held_out ? 1 : 0;
      return record;
    });
  };
  const Records tries = all_tries(lab, question);
  for (size_t i = 0; i < tries.size(); ++i)
    observe(i < Lab::kTries ? arm_of_try(i) : kCode, [&] { return tries[i]; });
  observe(kWithLibrary, [&] { return best_answer(lab, question); });
}

void run_ladder(Lab& lab) {
  const Sizes& sizes = lab.sizes();
  const std::vector<Family> own = first(sizes.bare_samples, lab.inputs().library(sizes.samples));
  const std::vector<Question> unseen =
      first(sizes.bare_samples, lab.inputs().unseen(sizes.samples));
  std::vector<Question> questions(own.begin(), own.end());
  questions.insert(questions.end(), unseen.begin(), unseen.end());
  try_all(lab, questions);
  fill_library(lab);
  for (size_t i = 0; i < questions.size(); ++i) climb(lab, questions[i], i >= own.size());
}

/// The majority's answer, at the cost of the tries that were counted.
Record majority(const Records& tries, bool gate) {
  std::vector<std::optional<std::string>> answers;
  for (const Record& one : tries) answers.push_back(one.answer);
  const Majority votes = vote(answers, gate);
  Record record = combined(tries[votes.winner], std::span(tries).first(votes.counted));
  record.numbers["confident"] = votes.is_confident ? 1 : 0;
  return record;
}

/// The vote, and where the gate finds it unsure, the program's answer if it has one.
Record vote_then_code(const Record& greedy, const Records& records) {
  const Records tries = tries_at(greedy, records);
  Record voted = majority(tries, true);
  // A try that cannot change the winner may still make the vote sure.
  if (voted.number("confident") == 0) voted = majority(tries, false);
  const Records code =
      where(in_arm(records, kCode), [&](const Record& one) { return one.item == greedy.item; });
  if (voted.number("confident") > 0 || code.empty()) return voted;
  return combined(code[0].answer ? code[0] : voted, std::array{voted, code[0]});
}

bool is_routed(const Record& record) { return record.basis != "model"; }

void score_rungs(const Records& records, Score& score) {
  const Records greedy = in_arm(records, "try 1");
  const Records library = in_arm(records, kWithLibrary);
  score.row("one try").answers(greedy).share("cut off", greedy, number_is("cut_off", 1));
  for (const bool gate : {false, true}) {
    Records votes;
    for (const Record& record : greedy) votes.push_back(majority(tries_at(record, records), gate));
    score.row(gate ? "vote, with a confidence gate" : "vote of five").answers(votes);
  }
  score.row("write and run code").answers(in_arm(records, kCode));
  score.row("with the library").answers(library);

  Records without;
  Records with;
  for (const Record& record : library) {
    without.push_back(vote_then_code(record, records));
    with.push_back(is_routed(record) ? record : without.back());
  }
  score.row("the ladder: vote, and code where it is unsure").answers(without);
  score.row("the ladder, behind the library").answers(with);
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
        .share("routed", library, is_routed)
        .number(kGain, gain(library, in_arm(group, "try 1")), library.size());
  }
}

// Row 6

constexpr const char* kRecalled = "recalled";
constexpr const char* kSolved = "solved";

void run_recurrence(Lab& lab) {
  const std::vector<Deposit> library = first(lab.sizes().samples, deposits(lab));
  std::vector<Question> tried;
  for (const Deposit& deposit : library) {
    const Family& own = deposit.family;
    lab.observe(kRecalled, own.id, [&] { return ask(lab, own, {}); });
    for (const char* arm : {kGraft, kPaste})
      lab.observe(arm, own.id, [&] { return ask(lab, own, {.via = parse_via(arm)}); });
    if (deposit.learning.number("decoded_tokens") > 0)
      lab.observe(kSolved, own.id, [&] { return deposit.learning; });
    if (tried.size() < lab.sizes().bare_samples) tried.push_back(own);
  }
  try_all(lab, tried);
  for (const Question& question : tried) {
    const Records tries = all_tries(lab, question);
    for (size_t i = 0; i < Lab::kTries && (i == 0 || !is_correct(tries[i - 1])); ++i)
      lab.observe(arm_of_try(i), question.id, [&] { return tries[i]; });
  }
}

/// Sets the tokens of each way to solve a question again against those of its graft.
void score_savings(const Records& records, Score& score) {
  Records until_right;
  for (const Record& one : in_arm(records, "try 1"))
    until_right.push_back(combined(one, tries_at(one, records)));
  score.table("against the graft");
  for (const auto& [name, costs] :
       {std::pair("one try", in_arm(records, "try 1")),
        std::pair("tries until one is right, five at most", until_right),
        std::pair("solving it as learn did", in_arm(records, kSolved))}) {
    score.row(name)
        .mean_and_range("tokens decoded", costs, "decoded_tokens")
        .ratio("times as many", costs, in_arm(records, kGraft), "decoded_tokens");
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
  score.table("those that the bare model fails five times");
  score.row("five bare tries").answers(failures);
  score.row("from the graft").answers(grafts);
  score.table("saving");
  score.row("the graft against five tries")
      .ratio("times fewer tokens decoded", failures, grafts, "decoded_tokens");
  const std::string energy = energy_number(grafts.front());
  score.ratio(energy == "joules" ? "times less energy" : "times fewer CPU-seconds", failures,
              grafts, energy);
}

void score_recurrence(const Records& records, Score& score) {
  score.table("deposited questions");
  score.row("recalled, with no model").answers(in_arm(records, kRecalled));
  score_graft_and_paste(in_arm(records, kGraft), in_arm(records, kPaste), score);
  score_hard_ones(records, score);
  score_savings(records, score);
}

}  // namespace

Experiment ladder() {
  return {.row = 5,
          .name = "ladder",
          .method =
              "Answer with one try; a vote of five; the same vote, ended by a gate once three "
              "replies lead; a program that the model writes; and the library, or one try where "
              "it has nothing. The last two rows climb those rungs in turn. Thoughts that reach "
              "the limit are cut off, and the model then answers. On the library's own questions "
              "its rung is recall, so questions that were never deposited are scored apart.",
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
          "pasted. Set the graft's cost against five bare tries, where all five fail, and "
          "against each way to solve a question again. A ratio's interval is a 95% bootstrap over "
          "the questions.",
      .paper = "8 of 8 in 61 tokens against 401,026: 6,574× fewer, and about 8,700× less energy.",
      .criteria = {{"Each deposit is recalled", "recalled, with no model", "correct", "=", 1, true},
                   paste_equals_graft(),
                   {"The graft answers all that five tries fail", "from the graft", "correct", "=",
                    1}},
      .run = run_recurrence,
      .score = score_recurrence};
}

}  // namespace kvgraft::experiments
