#pragma once

#include <span>
#include <string>
#include <string_view>

#include "library/script.h"
#include "solutions/rebind.h"
#include "solutions/solutions.h"

/// All that a model is ever told about solutions. A task's own checks are never part of it.
namespace kvgraft::knowledge {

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

}  // namespace kvgraft::knowledge
