#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/solutions/rebind.h"
#include "knowledge/solutions/solutions.h"
#include "kvgraft/runtime.h"

/// All that a model is ever told about solutions. A task's own checks are never part of it.
namespace kvgraft::knowledge {

/// A conversation, and how the model's next reply must go.
struct Script {
  std::vector<Message> messages;
  std::string opening;  ///< The start of the reply, which we write for the model.
  std::string grammar;
  std::vector<std::string> stop;
  std::string owner;   ///< The key of the deposit that the first messages hold, if any.
  std::string advice;  ///< Added to the system message for a large model, which can follow it.
};

/// Adds the turns of a conversation that came before the question.
void append_history(Script& script, std::span<const Message> history);

/// A deposit and nothing after it: the state that `learn` captures.
Script deposit_script(const Solution& solution);

/// Asks for a program, with a deposit as the example.
Script adapt_script(const Solution& solution, const Task& task,
                    std::span<const Message> history = {});

/// Asks for a program, with examples of our own.
Script solve_script(const Task& task);

/// `script` again, after the model wrote `program` and was told what is wrong with it.
Script retry_script(Script script, std::string_view program, std::string_view feedback);

/// Asks the deposit's own question, for the bare answer.
Script recall_script(const Solution& solution);

/// Asks only that the form be filled in. For `narrow`, see `grammar_of`.
Script fill_script(const Solution& solution, std::string_view question, const Form& form,
                   bool narrow);

/// Asks with no knowledge.
Script bare_script(std::string_view question, std::span<const Message> history);

/// The code in a reply: its first fenced block, or else all of it.
std::string code_in(std::string_view reply);

std::string fenced(std::string_view program);

/// `base` with the script as its prompt, and with the deposit as the owner of its part.
Request request_for(const Runtime& runtime, const Script& script, Request base);

}  // namespace kvgraft::knowledge
