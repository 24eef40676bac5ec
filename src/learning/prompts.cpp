#include "learning/prompts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "deposits/body.h"
#include "deposits/sql.h"
#include "learning/reply.h"
#include "learning/verifier.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kSystem = "You solve problems by writing short Python programs.";
constexpr std::string_view kEndOfCode = "```";
constexpr std::string_view kOpenFence = "```python\n";
constexpr std::string_view kAdvice =
    " Assign each of the problem's numbers to a name, compute from those names, and print only the "
    "result.";
/// More numbers than this are data, which a program holds better in a list.
constexpr size_t kMaxListedNumbers = 16;

struct Example {
  std::string_view question;
  std::string_view program;
};

constexpr Example kExamples[] = {
    {"A baker makes 4 trays of 15 rolls. She sells 38 rolls and gives half of the rest away. How "
     "many rolls does she keep?",
     R"(# The numbers in the problem
trays = 4
rolls_per_tray = 15
rolls_sold = 38

# She makes 4 trays of 15 rolls
rolls_made = trays * rolls_per_tray
# She sells 38 of them
rolls_left = rolls_made - rolls_sold
# She gives half of the rest away and keeps the other half
rolls_kept = rolls_left / 2
print(rolls_kept))"},
    {"A lamp costs $40 and a rug costs twice as much. With 15% off both, what does Ana pay?",
     R"(# The numbers in the problem
lamp_price = 40
percent_off = 15

# A rug costs twice as much as a lamp
rug_price = 2 * lamp_price
# Ana buys both
full_price = lamp_price + rug_price
# She gets 15% off
paid = full_price * (1 - percent_off / 100)
print(paid))"},
};

std::vector<Numeral> listed_numbers(std::string_view question) {
  std::vector<Numeral> numerals = find_digits(question);
  if (numerals.size() > kMaxListedNumbers) numerals.clear();
  return numerals;
}

/// A small model copies numbers from a list far better than it finds them in prose.
Message posed(std::string_view question) {
  std::vector<std::string> numbers;
  for (const Numeral& numeral : listed_numbers(question)) numbers.push_back(numeral.text);
  if (numbers.empty()) return from_user(question);
  return from_user(fmt::format("{}\nNumbers: {}", question, fmt::join(numbers, ", ")));
}

bool wants_functions(const Task& task) {
  return is_code(task) || (!task.test.empty() && task.answer.empty());
}

Message posed(const Task& task) {
  if (!wants_functions(task)) return posed(task.question);
  // Code is not repeated here: it opens the reply.
  if (is_code(task)) return from_user("Write this function in full.");
  if (task.entry_point.empty()) return from_user(task.question);
  return from_user(fmt::format("{}\nCall the function {}.", task.question, task.entry_point));
}

/// A program that first names each of the question's numbers, so that it can be rebound.
std::string program_grammar(std::string_view question) {
  const std::vector<Numeral> numerals = listed_numbers(question);
  if (numerals.empty()) return "";
  std::string root = "root ::= ";
  for (const Numeral& numeral : numerals) {
    root +=
        fmt::format(R"(name " = " {}"{}\n" )", numeral.negative ? R"("-"? )" : "", numeral.text);
  }
  return root + "[^`]* \"```\"\nname ::= [a-z] [a-z0-9_]{0,30}\n";
}

void ask_for_program(Dialogue& dialogue, const Task& task, Message question) {
  dialogue.messages.push_back(std::move(question));
  dialogue.opening = kOpenFence;
  dialogue.stop = {std::string(kEndOfCode)};
  if (is_code(task)) {
    dialogue.opening += trim(task.question);
    // What follows a function is a model's own demonstration, which costs tokens and can fail.
    dialogue.stop.insert(dialogue.stop.end(), {"\nprint(", "\nassert ", "\nif __name__", "\n#"});
  }
}

std::string own_program(const Deposit& deposit) {
  if (!deposit.declared) return deposit.body.code;
  return with_variables(deposit.body, Json::parse(deposit.declared->arguments)).code;
}

/// A model that saw placeholders would write them too.
std::string with_literals(const Task& query) {
  const Json arguments = query.arguments.empty() ? Json::object() : Json::parse(query.arguments);
  std::vector<Edit> edits;
  for (const Literal& literal : literals_of_query(query.sql)) {
    const auto value =
        literal.text.starts_with(':') ? arguments.find(literal.text.substr(1)) : arguments.end();
    if (value == arguments.end()) continue;
    edits.push_back({literal.span,
                     value->is_string() ? '\'' + value->get<std::string>() + '\'' : value->dump()});
  }
  return edited(query.sql, std::move(edits));
}

std::string change_of(const Parameter& parameter, std::string_view argument) {
  return fmt::format(" was {} and becomes {}", excerpt(parameter.example), excerpt(argument));
}

}  // namespace

Dialogue deposit_dialogue(const Deposit& deposit) {
  if (deposit.is(Body::Kind::Text) || deposit.is(Body::Kind::Query)) {
    const std::string reply = deposit.body.computes()      ? fenced(deposit.body.code, "sql")
                              : deposit.is_a_solved_text() ? "Answer: " + deposit.answer
                                                           : deposit.answer;
    return {.messages = {from_system("You answer questions from what is known to be right."),
                         from_user(deposit.question), from_assistant(reply)},
            .owner = deposit.owner()};
  }
  std::string reply = fenced(own_program(deposit));
  if (deposit.body.computes()) reply += "\nAnswer: " + deposit.answer;
  return {.messages = {from_system(kSystem), posed(deposit.task()), from_assistant(reply)},
          .owner = deposit.owner()};
}

Dialogue adapt_dialogue(const Deposit& deposit, const Task& task,
                        std::span<const Message> history) {
  Dialogue dialogue = deposit_dialogue(deposit);
  append_history(dialogue, history);
  ask_for_program(dialogue, task, posed(task));
  if (wants_functions(task)) return dialogue;
  // The grammar wants numbers first, so the imports that the example opens with are written for the
  // model. An example that goes on in another way is followed badly if the model is forced to.
  bool names_numbers = false;
  const std::string program = own_program(deposit);
  for (const std::string_view line : split_lines(program)) {
    if (line.starts_with("import ") || line.starts_with("from ")) {
      dialogue.opening.append(line) += '\n';
    } else if (!trim(line).empty() && !line.starts_with('#')) {
      const size_t equals = line.find(" = ");
      names_numbers =
          equals != line.npos && parse_number(line.substr(equals + 3, line.find('#') - equals - 3));
      break;
    }
  }
  if (names_numbers && deposit.is_ready()) dialogue.grammar = program_grammar(task.question);
  return dialogue;
}

Dialogue solve_dialogue(const Task& task, const Deposit* near) {
  Dialogue dialogue =
      near != nullptr ? deposit_dialogue(*near) : Dialogue{.messages = {from_system(kSystem)}};
  if (wants_functions(task)) {
    ask_for_program(dialogue, task, posed(task));
    return dialogue;
  }
  for (const Example& example : kExamples) {
    dialogue.messages.push_back(from_user(example.question));
    dialogue.messages.push_back(from_assistant(fenced(example.program)));
  }
  ask_for_program(dialogue, task, from_user(task.question));
  dialogue.advice = kAdvice;
  return dialogue;
}

Dialogue reasoning_dialogue(const Task& task) {
  Dialogue dialogue;
  const std::string asked =
      is_code(task) ? "Write this function in full.\n" + fenced(task.question)
      : wants_functions(task)
          ? posed(task).content
          : fmt::format(
                "{}\n\nSolve this by a short Python program, which will be run for you, so "
                "let it do the searching and the arithmetic.{}",
                task.question, kAdvice);
  ask_for_program(dialogue, task, from_user(asked));
  if (!wants_functions(task)) dialogue.opening += "# The numbers in the problem\n";
  return dialogue;
}

Dialogue boxing_dialogue(std::string_view question, bool reasons) {
  Dialogue dialogue{
      .messages = {from_user(fmt::format(
          "{}\n\nReason step by step, and put your final answer within \\boxed{{}}.", question))}};
  if (!reasons) return dialogue;
  dialogue.opening = "The final answer is $\\boxed{";
  dialogue.stop = {"\n"};
  dialogue.usual_tokens = 48;
  return dialogue;
}

Dialogue retry_dialogue(Dialogue dialogue, std::string_view reply, std::string_view feedback) {
  dialogue.messages.push_back(from_assistant(reply));
  dialogue.messages.push_back(
      from_user(fmt::format("That failed: {}. Read the problem again and correct it.", feedback)));
  return dialogue;
}

Dialogue recall_dialogue(const Deposit& deposit) {
  Dialogue dialogue = deposit_dialogue(deposit);
  // Asked plainly, a small model guesses afresh now and then. Made to quote itself, it copies.
  dialogue.messages.push_back(from_user(deposit.question + "\nRepeat the answer that you gave."));
  dialogue.opening = "The answer that I gave was \"Answer:";
  // A space is a token of its own before a digit, and part of the token before anything else.
  if (is_digit(deposit.answer[0])) dialogue.opening += ' ';
  dialogue.stop = {"\""};
  return dialogue;
}

Dialogue fill_dialogue(const Deposit& deposit, const Signature& signature,
                       std::string_view question, const Arguments& arguments) {
  std::string changes;
  std::string root;
  std::string rules;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    changes += fmt::format("\n{} becomes {}", excerpt(parameter.example), excerpt(arguments[i]));
    std::vector<std::string> lines;
    for (size_t other = 0; other < arguments.size(); ++other) {
      // Of two equal values, a model would give the first change to both.
      const Parameter& theirs = signature.parameters[other];
      if (other == i || (theirs.type == parameter.type && theirs.example != parameter.example))
        lines.push_back(dump_json(change_of(theirs, arguments[other])));
    }
    root += fmt::format(" line{}", i);
    rules += fmt::format("line{} ::= {} ({}) \"\\n\"\n", i, dump_json(parameter.name),
                         fmt::join(lines, " | "));
  }
  Dialogue dialogue = deposit_dialogue(deposit);
  dialogue.messages.push_back(from_user(fmt::format(
      "{}\nWhich variables of your program change? These are the changes:{}", question, changes)));
  dialogue.opening = "In my program,\n";
  dialogue.grammar = fmt::format("root ::={}\n{}", root, rules);
  return dialogue;
}

Arguments filled(const Signature& signature, const Arguments& arguments, std::string_view reply) {
  const std::vector<std::string_view> lines = split_lines(reply);
  Arguments chosen = arguments;
  for (size_t i = 0; i < std::min(lines.size(), chosen.size()); ++i) {
    if (lines[i].ends_with(change_of(signature.parameters[i], arguments[i]))) continue;
    for (size_t other = 0; other < arguments.size(); ++other) {
      if (lines[i].ends_with(change_of(signature.parameters[other], arguments[other])))
        chosen[i] = arguments[other];
    }
  }
  return chosen;
}

Dialogue query_dialogue(const Schema& schema, std::span<const Task> examples,
                        std::string_view question, std::span<const Message> history) {
  constexpr size_t kMaxSchemaBytes = 8192;
  Dialogue dialogue{.messages = {from_system(fmt::format(
                        "You answer each question with one {} query on these tables:\n{}",
                        schema.dialect, truncate_utf8(schema.tables, kMaxSchemaBytes)))}};
  for (const Task& example : examples) {
    dialogue.messages.push_back(from_user(example.question));
    dialogue.messages.push_back(from_assistant(fenced(with_literals(example), "sql")));
  }
  append_history(dialogue, history);
  dialogue.messages.push_back(from_user(question));
  dialogue.opening = "```sql\n";
  dialogue.stop = {std::string(kEndOfCode)};
  return dialogue;
}

Dialogue bare_dialogue(std::string_view question, std::span<const Message> history) {
  Dialogue dialogue{.messages = {history.begin(), history.end()}};
  dialogue.messages.push_back(from_user(question));
  return dialogue;
}

}  // namespace kvgraft::knowledge
