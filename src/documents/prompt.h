#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "documents/documents.h"
#include "documents/quote.h"
#include "kvgraft/runtime.h"
#include "library/dialogue.h"

/// All that a model is told about documents. Each prompt opens with the one preamble and then one
/// passage, whatever follows. A request is `base` with such a prompt and an owner.
namespace kvgraft::knowledge::documents {

/// A passage and nothing after it: the state that `add` captures.
Request capture_request(const Runtime& runtime, const Passage& passage, Request base);

/// What stands before a question, since a small model loses its place in a long passage.
std::string reminder_of(const Quote& quote);

/// Asks about the first passage. The others follow as text, and those that the context does not
/// hold are taken out of `passages`.
Request question_request(const Runtime& runtime, std::vector<Passage>& passages,
                         std::span<const Message> history, std::string_view reminder,
                         std::string_view question, const Request& base);

// For the judge: an answer in a few words, and a yes if the passage bears it out.
Dialogue short_answer_dialogue(const Passage& passage, std::span<const Message> history,
                               std::string_view question);
Dialogue verdict_dialogue(const Passage& passage, std::span<const Message> history,
                          std::string_view reminder, std::string_view question,
                          std::string_view answer);

}  // namespace kvgraft::knowledge::documents
