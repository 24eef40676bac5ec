#include "reproduce/flywheel.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "kvgraft/chat.h"

namespace kvgraft::experiments {
namespace {

constexpr const char* kSameAsGrafted = "same logits as grafted";

Task task_of(const Family& family) {
  return {.id = family.id,
          .question = family.question,
          .answer = family.answer,
          .program = family.program};
}

Record reply_to(const Question& question, const Completion& completion) {
  Record record = record_of("", question.id, completion);
  record.expected = question.answer;
  record.numbers["cut_off"] = completion.finish == Finish::Length ? 1 : 0;
  return record;
}

/// The deposit's id as the answer, and its program as the text. `expected` says why the teacher
/// gave no reply, if it did not.
Record learn(Lab& lab, const Family& family, bool lazy) {
  const RunOptions& run = lab.options();
  LearnOptions options{.lazy = lazy,
                       .token_budget = lab.sizes().token_budget,
                       .teacher = run.teacher,
                       .teacher_model = run.teacher_model,
                       .reasoning = parse_reasoning(run.reasoning),
                       .watch = lab.watch()};
  // Its first try is then the ladder's program, which need not be written again.
  if (2 * lab.sizes().reply_tokens >= LearnOptions().token_budget)
    options.tokens_a_try = lab.sizes().reply_tokens;
  const Learned learned = lab.knowledge().learn(task_of(family), options, lab.call(kLibrary));
  Record record = record_of("", family.id, {.usage = learned.usage});
  if (learned.teacher_failed) record.expected = learned.reason;
  if (learned.entry.empty()) return record;
  const Json deposit = lab.knowledge().show(learned.entry, lab.call(kLibrary));
  record.answer = learned.entry;
  record.text = deposit.at("program");
  record.basis = deposit.at("evidence").at("rung");
  return record;
}

std::string key_of_try(const Question& question, size_t number) {
  return fmt::format("try {} {}", number, question.id);
}

/// A batch's energy is shared by its tries' tokens. A reply that was finished before the run was
/// resumed is reckoned at the same rate.
Records try_out(Lab& lab, const Question& question, int replies, int programs) {
  const size_t count = replies + programs;
  std::vector<Try> tries;
  const size_t before = lab.watched_tokens();
  const auto compute = [&] {
    const TryOptions options{replies, programs, lab.sizes().reply_tokens,
                             parse_reasoning(lab.options().reasoning), lab.watch()};
    tries = lab.knowledge().try_out(question.question, options, lab.call(kLibrary));
    return Record();
  };
  const Record cost =
      lab.remembers(key_of_try(question, count - 1)) ? Record() : lab.metered(compute);
  Records records;
  for (size_t i = 0; i < count; ++i) {
    records.push_back(lab.once(key_of_try(question, i), [&] {
      const Try& one = tries.at(i);
      Record record = reply_to(
          question, {.text = one.text, .logits_sha256 = one.logits_sha256, .usage = one.usage});
      record.answer = one.answer;
      record.basis = to_string(Basis::Model);
      record.numbers["cut_off"] = one.cut_off ? 1 : 0;
      const std::string unit = lab.meter().unit();
      const size_t decoded = lab.watched_tokens() - before;
      record.numbers[unit] =
          decoded == 0 ? 0 : cost.number(unit) * one.usage.decoded_tokens / decoded;
      return record;
    }));
  }
  return records;
}

ChatTurn turn_after(Lab& lab, std::span<const Deposit> examples, std::string question,
                    std::string opening) {
  Conversation conversation{
      .messages = {{"system", "You solve problems by writing short Python programs."}}};
  for (const Deposit& example : examples) {
    const Family& family = example.family;
    const std::string code =
        family.program.empty() ? "" : fmt::format("```python\n{}\n```\n", trim(family.program));
    conversation.messages.push_back({"user", family.question});
    conversation.messages.push_back(
        {"assistant", fmt::format("{}Answer: {}", code, family.answer)});
  }
  conversation.messages.push_back({"user", std::move(question)});
  conversation.opening = std::move(opening);
  conversation.now = 0;  // A template may print the date.
  return {lab.runtime(), {.conversation = std::move(conversation)}};
}

Record reply_of(Lab& lab, const Question& question, const ChatTurn& turn, const char* stop) {
  // With no thoughts before it, no program is longer.
  constexpr size_t kLongest = 1024;
  return reply_to(
      question,
      lab.generate({.prompt = turn.prompt(),
                    .max_tokens = static_cast<int>(std::min(lab.sizes().reply_tokens, kLongest)),
                    .stop = {stop}}));
}

}  // namespace

std::vector<Deposit> fill_library(Lab& lab) {
  const std::vector<Family> families = lab.inputs().library(lab.sizes().samples);
  const auto key_of = [](const Family& family) { return "learn " + family.id; };
  std::vector<Deposit> library;
  size_t unanswered = 0;
  lab.work_through("learning", families.size(), lab.sizes().token_budget, [&](size_t i) {
    Family family = families[i];
    // Those that will be asked get their state now, so that no answer pays for it.
    const auto attempt = [&] { return learn(lab, family, i >= lab.sizes().samples); };
    const Record learned =
        lab.remembers(key_of(family)) ? lab.once(key_of(family), attempt) : attempt();
    if (learned.expected.empty()) lab.once(key_of(family), [&] { return learned; });
    // A teacher may refuse the odd task. More is an outage, after which the run is resumed.
    if (!learned.expected.empty() && ++unanswered > families.size() / 10)
      fail(ErrorKind::Io, "{}", learned.expected);
    family.program = learned.text;
    library.push_back({std::move(family), learned.answer.value_or(""), learned});
  });
  for (const Deposit& deposit : library) {
    lab.once(key_of(deposit.family), [&] { return deposit.learning; });
    if (!deposit.learning.expected.empty())
      lab.note(fmt::format("{} is unsolved: {}", deposit.family.id, deposit.learning.expected));
  }
  lab.note(fmt::format("The library holds {} of its {} tasks.",
                       std::ranges::count_if(library, &Deposit::exists), library.size()));
  return library;
}

std::vector<Deposit> deposits(Lab& lab) {
  std::vector<Deposit> library = fill_library(lab);
  std::erase_if(library, std::not_fn(&Deposit::exists));
  return library;
}

void deposit_for(Lab& lab, const std::string& tenant, const Family& family) {
  lab.knowledge().learn(task_of(family), {.confirmed = family.program.empty()}, lab.call(tenant));
}

Record ask(Lab& lab, const Question& question, AskOptions options, const std::string& tenant) {
  options.max_tokens = static_cast<int>(lab.sizes().reply_tokens);
  return lab.metered([&] {
    const Answer answer = lab.knowledge().ask(question.question, options, lab.call(tenant));
    Record record = reply_to(question, answer.completion);
    record.answer = answer.answer;
    record.basis = to_string(answer.basis);
    return record;
  });
}

Records all_tries(Lab& lab, const Question& question) {
  return try_out(lab, question, Lab::kTries, 1);
}

Record first_try(Lab& lab, const Question& question) {
  return try_out(lab, question, 1, 0).front();
}

void try_all(Lab& lab, std::vector<Question> questions) {
  std::erase_if(questions,
                [&](const Question& one) { return lab.remembers(key_of_try(one, Lab::kTries)); });
  lab.work_through("trying", questions.size(), (Lab::kTries + 1) * lab.sizes().reply_tokens,
                   [&](size_t i) { all_tries(lab, questions[i]); });
}

Record best_answer(Lab& lab, const Question& question, const std::string& tenant) {
  const bool routed = lab.knowledge().route(question.question, lab.call(tenant)).source.has_value();
  return routed ? ask(lab, question, {}, tenant) : first_try(lab, question);
}

std::vector<Deposit> one_block(Lab& lab, std::vector<Deposit> deposits, size_t most) {
  std::vector<Deposit> block = first(most, std::move(deposits));
  size_t tokens = 0;
  std::erase_if(block, [&](const Deposit& deposit) {
    constexpr size_t kMarkup = 32;
    tokens +=
        lab.runtime().tokenize(deposit.family.question + deposit.family.program).size() + kMarkup;
    return tokens > lab.model().context / 2;
  });
  lab.note(fmt::format("The merged block holds {} of them.", block.size()));
  return block;
}

Record write_and_run(Lab& lab, std::span<const Deposit> examples, const Question& question) {
  constexpr const char* kOpening = "```python\n";
  return lab.metered([&] {
    Record record =
        reply_of(lab, question, turn_after(lab, examples, question.question, kOpening), "```");
    if (record.number("cut_off") == 0)
      record.answer = run_program(kOpening + record.text, lab.options().cancel);
    return record;
  });
}

Record read_back(Lab& lab, std::span<const Deposit> examples, const Question& question) {
  const ChatTurn turn =
      turn_after(lab, examples, question.question + "\nRepeat the answer that you gave.",
                 "The answer that I gave was \"Answer:");
  Record record = lab.metered([&] { return reply_of(lab, question, turn, "\""); });
  record.answer = trim(record.text);
  return record;
}

void score_graft_and_paste(const Records& grafted, const Records& pasted, Score& score) {
  score.row("grafted").answers(grafted);
  score.row("pasted").answers(pasted).share(kSameAsGrafted, pasted, same_logits_as(grafted));
}

Criterion paste_equals_graft() {
  return {"Pasting gives the logit bytes of grafting", "", kSameAsGrafted, "=", 1, true};
}

}  // namespace kvgraft::experiments
