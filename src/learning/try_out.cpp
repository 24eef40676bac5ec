#include "learning/try_out.h"

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "learning/local_solver.h"
#include "learning/prompts.h"
#include "learning/reply.h"
#include "learning/tasks.h"
#include "learning/tries.h"
#include "learning/verifier.h"
#include "learning/vote.h"
#include "values/answers.h"

namespace kvgraft {
namespace knowledge {
namespace {

constexpr int kMostTries = 64;
constexpr std::array<std::string_view, 3> kReasonings = {"auto", "on", "off"};

Try try_of(const Draft& draft) {
  return {.text = draft.reply,
          .failure = draft.failure,
          .cut_off = draft.ran_out,
          .usage = draft.usage,
          .logits_sha256 = draft.logits_sha256};
}

void run_its_code(Try& one, const std::stop_token& cancel) {
  const std::vector<std::string> codes = code_in(one.text, Language::Python);
  if (!one.failure.empty()) return;
  one.program = codes.empty() ? "" : codes.front();
  const Outcome outcome = Python({.cancel = cancel}).run(one.program);
  const std::string printed = printed_answer(outcome.output);
  if (!printed.empty()) one.answer = printed;
  if (printed.empty()) one.failure = outcome.ok() ? "the program prints nothing" : outcome.error;
}

Try corrected(Solver& solver, const Order& order, const Try& failed,
              const std::stop_token& cancel) {
  const size_t left = order.max_tokens - failed.usage.decoded_tokens;
  if (failed.answer || failed.program.empty() || left < kUsefulTokens) return failed;
  const Dialogue dialogue = retry_dialogue(order.dialogue, fenced(failed.program), failed.failure);
  Try again = try_of(solver.write({dialogue, order.seed, left}));
  again.usage += failed.usage;
  again.cut_off |= failed.cut_off;
  run_its_code(again, cancel);
  return again;
}

}  // namespace

std::vector<Try> try_out(Session& session, std::string_view question, const TryOptions& options) {
  check_range("the number of replies", options.replies, 0, kMostTries);
  check_range("the number of programs", options.programs, 0, kMostTries);
  const Task task{.question = checked_question(question)};
  const std::stop_token cancel = session.request().cancel;
  const std::unique_ptr<Solver> solver = local_solver(session, "", options.watch);
  std::vector<Order> orders;
  for (int i = 0; i < options.replies + options.programs; ++i) {
    const bool is_prose = i < options.replies;
    const uint32_t seed = is_prose ? i : i - options.replies;
    const Reasoning reasoning = reasoning_for(*solver, options.reasoning, seed, options.tokens);
    const bool reasons = reasoning == Reasoning::On;
    orders.push_back({is_prose  ? boxing_dialogue(task.question, reasons)
                      : reasons ? reasoning_dialogue(task)
                                : solve_dialogue(task),
                      seed, options.tokens, reasoning});
  }

  std::vector<Try> tries;
  Usage apart;
  const Usage all = solver->write(orders, [&](size_t i, const Draft& draft) {
    Try& one = tries.emplace_back(try_of(draft));
    apart += draft.usage;
    if (std::cmp_greater_equal(i, options.replies)) {
      run_its_code(one, cancel);
    } else if (one.failure.empty()) {
      one.answer = stated_answer(task.question, one.text);
    }
    return true;
  });
  if (!tries.empty()) tries[0].usage.computed_tokens += all.computed_tokens - apart.computed_tokens;
  for (size_t i = options.replies; i < tries.size(); ++i)
    tries[i] = corrected(*solver, orders[i], tries[i], cancel);
  return tries;
}

}  // namespace knowledge

Reasoning parse_reasoning(std::string_view name) {
  const auto* found = std::ranges::find(knowledge::kReasonings, name);
  if (found == knowledge::kReasonings.end())
    fail(ErrorKind::InvalidInput, "reasoning is on, off or auto, not '{}'", excerpt(name));
  return static_cast<Reasoning>(found - knowledge::kReasonings.begin());
}

std::string_view to_string(Reasoning reasoning) {
  return knowledge::kReasonings.at(static_cast<size_t>(reasoning));
}

Majority vote(std::span<const std::optional<std::string>> answers, bool gate) {
  knowledge::Vote votes(answers.size());
  size_t counted = 0;
  while (counted < answers.size() && !(gate && votes.is_decided())) votes.add(answers[counted++]);
  return {votes.winner(), counted, votes.is_confident()};
}

std::string final_answer(std::string_view field) { return knowledge::expected_answer(field); }

bool is_right(std::string_view answer, std::string_view expected, std::string_view question) {
  const Task task{.question = std::string(question), .answer = std::string(expected)};
  return knowledge::check_answer(task, "", answer, {}).passed();
}

std::optional<std::string> run_program(std::string_view reply, const std::stop_token& cancel) {
  Try one{.text = std::string(reply)};
  knowledge::run_its_code(one, cancel);
  return one.answer;
}

}  // namespace kvgraft
