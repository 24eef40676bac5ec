#pragma once

#include <span>
#include <string>
#include <string_view>

#include "deposits/deposit.h"
#include "deposits/signature.h"
#include "library/dialogue.h"
#include "tables/dataset.h"

/// All that a model is ever told about deposits, but by the judge. A task's own checks are never
/// part of it.
namespace kvgraft::knowledge {

/// A deposit and nothing after it: the state that `learn --eager` captures.
Dialogue deposit_dialogue(const Deposit& deposit);

/// Asks for a program, with a deposit as the example.
Dialogue adapt_dialogue(const Deposit& deposit, const Task& task,
                        std::span<const Message> history = {});

/// Asks for a program, with examples of our own. They come after a deposit that is `near`: a model
/// that copies the style of a terse program, rather than their steps, gets its formula wrong.
Dialogue solve_dialogue(const Task& task, const Deposit* near = nullptr);

/// The same for a model that thinks first, which examples without thoughts would keep it from.
Dialogue reasoning_dialogue(const Task& task);

/// Asks for an answer in a box. After thoughts, the reply is no more than that.
Dialogue boxing_dialogue(std::string_view question, bool reasons);

/// `dialogue` again, after the model wrote `reply` and was told what is wrong with it.
Dialogue retry_dialogue(Dialogue dialogue, std::string_view reply, std::string_view feedback);

/// Asks the deposit's own question, for the bare answer.
Dialogue recall_dialogue(const Deposit& deposit);

/// Asks only which of the changes, from the example's arguments to these, each parameter takes.
Dialogue fill_dialogue(const Deposit& deposit, const Signature& signature,
                       std::string_view question, const Arguments& arguments);
/// The arguments that the reply to that has chosen.
Arguments filled(const Signature& signature, const Arguments& arguments, std::string_view reply);

/// Asks for a query on the tables that `schema` describes. The nearest example comes last.
Dialogue query_dialogue(const Schema& schema, std::span<const Task> examples,
                        std::string_view question, std::span<const Message> history = {});

/// Asks with no knowledge.
Dialogue bare_dialogue(std::string_view question, std::span<const Message> history);

}  // namespace kvgraft::knowledge
