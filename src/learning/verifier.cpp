#include "learning/verifier.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/cancel.h"
#include "base/error.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "deposits/body.h"
#include "deposits/declared.h"
#include "deposits/deposit.h"
#include "deposits/inference.h"
#include "sandbox/variation.h"
#include "tables/dataset.h"
#include "tables/rows.h"
#include "values/answers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

constexpr double kCommandSeconds = 600;
constexpr size_t kMaxExpressionBytes = 4096;
constexpr size_t kMaxAnswerVariable = 32 << 10;
/// Parts the tests that several tasks brought. Each runs alone, as they may define the same names.
constexpr std::string_view kNextTests = "\n# kvgraft: further tests\n";

Verdict failure(const std::string& reason) { return {.reason = reason, .feedback = reason}; }

Verdict failure(const Outcome& outcome) {
  Verdict verdict = failure(outcome.error);
  if (outcome.timed_out) verdict.kind = Verdict::Kind::Timeout;
  // Its message, and even the call that it followed, would tell a solver of the test.
  if (!outcome.raised.empty()) {
    verdict.feedback = "a test failed";
    if (outcome.raised != "AssertionError") verdict.feedback += " with a " + outcome.raised;
  }
  return verdict;
}

Verdict wrong_answer(std::string_view what, std::string_view answer, std::string_view expected) {
  const std::string given = fmt::format("{} {}", what, excerpt(answer));
  return {.answer = std::string(answer),
          .reason = given + ", not " + excerpt(expected),
          .feedback = given + ", which is wrong"};
}

/// The task's code as it runs, with any arguments that the task declares.
Bound bound_code(const Task& task, std::string_view code) {
  const Body body{task.sql.empty() ? Body::Kind::Program : Body::Kind::Query, std::string(code)};
  return with_variables(body,
                        task.arguments.empty() ? Json::object() : Json::parse(task.arguments));
}

Verdict check_query(const Task& task, const Limits& limits) {
  if (limits.file.empty()) return failure("a query needs a file; see --attach");
  const Dataset::Result result =
      Dataset(limits.file, limits).query(task.sql, bound_code(task, task.sql).values);
  if (!result.error.empty())
    return failure({.error = result.error, .timed_out = result.error.starts_with("timeout")});
  if (!result.reads_a_table) return failure("the query reads no table");
  const std::string answer = text_of(result.rows);
  if (!task.answer.empty() && !same_rows(task.answer, result.rows))
    return wrong_answer("the query gives", answer, task.answer);
  return {.kind = Verdict::Kind::Pass, .answer = answer};
}

Verdict check_output(const Task& task, std::string_view code, const Limits& limits,
                     bool may_be_constant) {
  if (!task.sql.empty()) return check_query(task, limits);
  const std::string program = bound_code(task, code).code;
  Python python(limits);
  const Outcome outcome = python.run(program);
  if (!outcome.ok()) return failure(outcome);

  // With no answer to say how many lines count, a report on a file is all that is printed.
  const bool is_a_report = task.answer.empty() && !limits.file.empty();
  const size_t lines =
      is_a_report ? SIZE_MAX : std::max<size_t>(split_lines(task.answer).size(), 1);
  const std::string answer = printed_answer(outcome.output, lines);
  if (answer.empty()) return failure("the program prints nothing");
  if (!task.answer.empty()) {
    Verdict verdict = check_answer(task, "the program prints", answer, limits);
    if (!verdict.passed()) return verdict;
  }
  // A person may vouch for a program that throws dice, as it is run afresh for each question.
  const bool need_not_repeat = may_be_constant && task.answer.empty() && may_vary(program);
  if (!need_not_repeat && printed_answer(python.run(program).output, lines) != answer) {
    return failure("the program prints something else each time");
  }
  if (may_be_constant || !limits.file.empty() || find_digits(task.question).empty())
    return {.kind = Verdict::Kind::Pass, .answer = answer};
  const Working working =
      working_of(Deposit::of({.question = task.question, .program = program}, answer), limits);
  if (working == Working::Method) return {.kind = Verdict::Kind::Pass, .answer = answer};
  Verdict verdict = failure(
      "the program prints a constant; assign the question's numbers to names and compute from "
      "those");
  verdict.answer = answer;
  verdict.is_worked_out = working == Working::Search;
  return verdict;
}

std::vector<std::string_view> test_sources(std::string_view tests) {
  std::vector<std::string_view> sources;
  for (const auto source : std::views::split(tests, kNextTests)) {
    sources.emplace_back(source.begin(), source.end());
  }
  return sources;
}

Verdict check_tests(const Task& task, std::string_view program, const Limits& limits) {
  for (const std::string_view source : test_sources(task.test)) {
    const Outcome outcome = Python(limits).test(
        bound_code(task, program).code, {std::string(source), task.question, task.entry_point});
    if (!outcome.ok()) return failure(outcome);
  }
  return {.kind = Verdict::Kind::Pass, .answer = std::string(program)};
}

std::vector<std::string> checker_environment(std::string_view answer) {
  std::vector<std::string> variables = {
      fmt::format("KVGRAFT_ANSWER={}", truncate_utf8(answer, kMaxAnswerVariable))};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("KVGRAFT_ANSWER=")) {
      variables.emplace_back(*variable);
    }
  }
  return variables;
}

}  // namespace

Verdict check_answer(const Task& task, std::string_view what, std::string_view answer,
                     const Limits& limits) {
  std::string obstacle;
  const auto equal = [&](std::string_view wanted, std::string_view got) {
    if (wanted.size() + got.size() > kMaxExpressionBytes) return false;
    try {
      const Outcome outcome = Python({.cancel = limits.cancel}).compare(wanted, got);
      if (!outcome.ok()) obstacle = outcome.error;
      return !outcome.output.empty();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unavailable) throw;
      obstacle = error.what();  // Texts are compared where there is no sandbox too.
      return false;
    }
  };
  if (same_answer(task.answer, answer, {task.question, equal}))
    return {.kind = Verdict::Kind::Pass, .answer = std::string(answer)};
  Verdict verdict = wrong_answer(what, answer, task.answer);
  if (obstacle.starts_with("ModuleNotFoundError") || obstacle.starts_with("ImportError"))
    obstacle = "it takes SymPy, which comes with kvgraft[math]";
  if (!obstacle.empty()) verdict.reason += "; their values were not compared: " + obstacle;
  return verdict;
}

Verdict verify(const Task& task, std::string_view program, std::string_view command,
               const Limits& limits, bool may_be_constant) {
  Verdict verdict;
  Checks checks;
  const auto passes = [&](std::optional<Check> check, Verdict result) {
    if (check) checks.push_back({*check, result.passed()});
    verdict = std::move(result);
    verdict.checks = checks;
    return verdict.passed();
  };
  if (!task.test.empty() && !passes(Check::Test, check_tests(task, program, limits)))
    return verdict;
  if (task.test.empty() || !task.answer.empty()) {
    // With no answer to compare, running the program checks nothing.
    const auto check = task.answer.empty() ? std::nullopt : std::optional(Check::Answer);
    if (!passes(check, check_output(task, program, limits, may_be_constant))) return verdict;
  }
  if (!command.empty()) {
    passes(Check::Command, ask_command(command, task, program, verdict.answer, limits));
  }
  return verdict;
}

Task with_checks_of(const Task& other, Task task) {
  if (task.answer.empty()) task.answer = other.answer;
  if (task.entry_point.empty()) task.entry_point = other.entry_point;
  for (const std::string_view source : test_sources(other.test)) {
    if (std::ranges::count(test_sources(task.test), source) > 0) continue;
    task.test.append(task.test.empty() ? "" : kNextTests).append(source);
  }
  return task;
}

Verdict ask_command(std::string_view command, const Task& task, std::string_view program,
                    std::string_view answer, const Limits& limits) {
  Process checker({"/bin/sh", "-c", std::string(command)}, checker_environment(answer));
  const Json input = {
      {"id", task.id}, {"question", task.question}, {"program", program}, {"answer", answer}};
  checker.send(dump_json(input) + "\n", /*last=*/true);
  const Stopwatch clock;
  const auto has_time_left = [&] {
    throw_if_cancelled(limits.cancel);
    return clock.elapsed_ms() < kCommandSeconds * 1000;
  };
  std::string said;
  while (const auto line = checker.read_line(has_time_left)) {
    if (!trim(*line).empty()) said = ": " + excerpt(*line, 200);
  }
  const std::optional<int> code = checker.wait(has_time_left);
  if (!code) return failure({.error = "timeout: the checker did not finish", .timed_out = true});
  if (*code == 126 || *code == 127) fail(ErrorKind::InvalidInput, "cannot run the checker{}", said);
  if (*code == 0) return {.kind = Verdict::Kind::Pass, .answer = std::string(answer)};
  // What the checker says may give the answer away.
  const std::string refused = "the checker refuses " + excerpt(answer);
  return {.reason = refused + said, .feedback = refused};
}

bool is_code(const Task& task) {
  const std::vector<std::string_view> lines = split_lines(trim(task.question));
  // A Markdown heading looks like a comment, so only the first other line tells.
  const auto first = std::ranges::find_if(
      lines, [](std::string_view line) { return !trim(line).empty() && !line.starts_with('#'); });
  if (first == lines.end()) return false;
  const bool looks_like_python = first->starts_with("def ") || first->starts_with("import ") ||
                                 first->starts_with("from ") || lines.back().ends_with(R"(""")");
  return looks_like_python && std::ranges::any_of(lines, [&](std::string_view line) {
           return line.starts_with("def " + task.entry_point);
         });
}

std::string whole_program(const Task& task, std::string_view program) {
  const std::string_view question = trim(task.question);
  const size_t first = std::min(program.find_first_not_of("\r\n"), program.size());
  program = program.substr(first, program.find_last_not_of(" \t\r\n") + 1 - first);
  if (!is_code(task)) return fmt::format("{}\n", trim(program));
  if (program.starts_with(question)) return fmt::format("{}\n", program);
  const bool is_a_body = program.starts_with(' ') || program.starts_with('\t');
  return fmt::format("{}{}{}\n", question, is_a_body ? "\n" : "\n\n\n", program);
}

std::optional<std::string> verify_record(const Json& record) {
  if (!record.is_object() || !record.contains("content")) return "it is malformed";
  if (record.value("kind", Json()) != "solution" || record["content"].is_null())
    return std::nullopt;
  const Deposit deposit = deposit_from_json(record["content"]);
  const Task task = deposit.task();
  const bool is_text = deposit.is(Body::Kind::Text);
  // Hearsay claims no label, so it need only run.
  const bool needs_no_proof = deposit.verifier.by_person || deposit.is_hearsay();
  if (!needs_no_proof && !checked_by(deposit.checks())) return "it has no verifier";
  if (!needs_no_proof && is_text && !deposit.is_a_solved_text()) return "it has no program";
  if (deposit.declared && declared_signature(*deposit.declared).question.text != deposit.question)
    return "its arguments are not those of its question";
  // A text rests on a person's word. What reads a file is checked each time that it runs.
  if (is_text || (!deposit.file.empty() && deposit.body.computes())) return std::nullopt;
  // So is what reads the clock, whose old answer cannot be had again. It must still run.
  if (deposit.body.computes() && may_vary(task.program)) {
    Task unanswered = task;
    unanswered.answer.clear();
    const Verdict verdict = verify(unanswered, task.program, "", {}, true);
    return verdict.passed() ? std::nullopt : std::optional(verdict.reason);
  }
  const Verdict verdict = verify(task, task.program, "", {}, needs_no_proof);
  if (!verdict.passed()) return verdict.reason;
  const Task stored{.question = task.question, .answer = deposit.answer};
  const bool agrees = deposit.body.computes()
                          ? check_answer(stored, "", verdict.answer, {}).passed()
                          : deposit.answer == task.program;
  if (!agrees) return "its answer is not the one that its program gives";
  return std::nullopt;
}

}  // namespace kvgraft::knowledge
