#include "experiments/reproduce/flywheel.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "learning/solver.h"
#include "sandbox/python.h"
#include "values/answers.h"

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

/// The deposit's id as the answer, and its program as the text.
Record learn(Lab& lab, const Family& family, bool lazy) {
  LearnOptions options{.lazy = lazy, .teacher = lab.options().teacher};
  options.token_budget = std::max(options.token_budget, 2 * lab.sizes().reply_tokens);
  const Learned learned = lab.knowledge().learn(task_of(family), options, lab.call(kLibrary));
  throw_if_cancelled(lab.options().cancel);
  if (learned.entry.empty()) return {};
  return {.answer = learned.entry,
          .text = lab.knowledge().show(learned.entry, lab.call(kLibrary)).at("program")};
}

}  // namespace

knowledge::Deposit Deposit::solution() const {
  return knowledge::Deposit::of(task_of(family), family.answer);
}

std::vector<Deposit> fill_library(Lab& lab) {
  std::vector<Deposit> library;
  for (Family& family : lab.inputs().library(lab.sizes().samples)) {
    // Those that will be asked get their state now, so that no answer pays for it.
    const bool lazy = library.size() >= lab.sizes().samples;
    const Record learned = lab.once("learn " + family.id, [&] { return learn(lab, family, lazy); });
    family.program = learned.text;
    library.push_back({std::move(family), learned.answer.value_or("")});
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
  lab.knowledge().learn(task_of(family), {}, lab.call(tenant));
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

Record bare_try(Lab& lab, const Question& question, size_t attempt) {
  return lab.once(fmt::format("try {} {}", attempt, question.id), [&] {
    return ask(lab, question, {.via = Via::Bare, .sampling = knowledge::sampling_for(attempt)});
  });
}

Record best_answer(Lab& lab, const Question& question, const std::string& tenant) {
  const bool routed = lab.knowledge().route(question.question, lab.call(tenant)).source.has_value();
  return routed ? ask(lab, question, {}, tenant) : bare_try(lab, question);
}

Record follow(Lab& lab, const Question& question, const knowledge::Dialogue& dialogue) {
  return lab.metered([&] {
    const Request base{.max_tokens = static_cast<int>(lab.sizes().reply_tokens)};
    return reply_to(question, lab.generate(knowledge::request_for(lab.runtime(), dialogue, base)));
  });
}

Record write_and_run(Lab& lab, const Question& question, const knowledge::Dialogue& dialogue) {
  Record record = follow(lab, question, dialogue);
  if (record.number("cut_off") > 0) return record;
  const Record run = lab.metered([&] {
    knowledge::Python python({.cancel = lab.options().cancel});
    const std::string program = knowledge::code_in(dialogue.opening + record.text);
    const std::string printed = knowledge::printed_answer(python.run(program).output);
    if (!printed.empty()) record.answer = printed;
    return Record();
  });
  return combined(record, std::array{record, run});
}

std::vector<Deposit> one_block(Lab& lab, std::vector<Deposit> deposits, size_t most) {
  std::vector<Deposit> block;
  size_t tokens = 0;
  for (Deposit& deposit : first(most, std::move(deposits))) {
    const knowledge::Dialogue dialogue = knowledge::deposit_dialogue(deposit.solution());
    tokens += knowledge::request_for(lab.runtime(), dialogue, {}).prompt.tokens.size();
    if (tokens > lab.model().context / 2) break;
    block.push_back(std::move(deposit));
  }
  lab.note(fmt::format("The merged block holds {} of them.", block.size()));
  return block;
}

knowledge::Dialogue merged(std::span<const Deposit> block, knowledge::Dialogue dialogue) {
  std::vector<Message> messages = {dialogue.messages.front()};
  for (const Deposit& deposit : block) {
    const std::vector<Message> turns = knowledge::deposit_dialogue(deposit.solution()).messages;
    messages.insert(messages.end(), turns.begin() + 1, turns.end());
  }
  messages.push_back(dialogue.messages.back());
  dialogue.messages = std::move(messages);
  return dialogue;
}

void score_graft_and_paste(const Records& grafted, const Records& pasted, Score& score) {
  score.row("grafted").answers(grafted);
  score.row("pasted").answers(pasted).share(kSameAsGrafted, pasted, same_logits_as(grafted));
}

Criterion paste_equals_graft() {
  return {"Pasting gives the logit bytes of grafting", "", kSameAsGrafted, "=", 1, true};
}

}  // namespace kvgraft::experiments
