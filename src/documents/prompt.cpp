#include "documents/prompt.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr std::string_view kPreamble =
    "You answer questions about a passage from the user's documents, using only what it says.";
constexpr std::string_view kAcknowledgement = "I have read the passage. What is your question?";

Dialogue dialogue_of(const Passage& passage) {
  return {.messages = {from_system(kPreamble), from_user(passage.source.text),
                       from_assistant(kAcknowledgement)},
          .owner = passage.owner};
}

/// A template without system turns folds the preamble into the passage's turn. It still gets a
/// boundary, and so a block of its own that all passages share.
Request request_with_preamble(const Runtime& runtime, const Dialogue& dialogue, Request base) {
  Request request = request_for(runtime, dialogue, std::move(base));
  Prompt& prompt = request.prompt;
  const Dialogue other = dialogue_of({.source = {.text = "~"}, .owner = dialogue.owner});
  const Prompt other_prompt = request_for(runtime, other, {}).prompt;
  const size_t shared =
      std::ranges::mismatch(prompt.tokens, other_prompt.tokens).in1 - prompt.tokens.begin();
  if (shared > 0 && !prompt.boundaries.empty() && shared < prompt.boundaries.front()) {
    prompt.boundaries.insert(prompt.boundaries.begin(), shared);
  }
  return request;
}

/// The judge sees the last exchange alone, so that its prompt fits wherever the model's does.
Dialogue for_the_judge(const Passage& passage, std::span<const Message> history,
                       std::string_view request, std::string opening) {
  Dialogue dialogue = dialogue_of(passage);
  if (history.size() >= 2 && history.end()[-2].role == "user")
    append_history(dialogue, history.last(2));
  dialogue.messages.push_back(from_user(request));
  dialogue.opening = std::move(opening);
  return dialogue;
}

}  // namespace

Request capture_request(const Runtime& runtime, const Passage& passage, Request base) {
  base.max_tokens = 0;
  return request_with_preamble(runtime, dialogue_of(passage), std::move(base));
}

std::string reminder_of(const Quote& quote) {
  return fmt::format("The passage says: \"{}{}\"\n\n", quote.header, quote.text);
}

Request question_request(const Runtime& runtime, std::vector<Passage>& passages,
                         std::span<const Message> history, std::string_view reminder,
                         std::string_view question, const Request& base) {
  const size_t context = runtime.model().context;
  const size_t room = context - std::min<size_t>(context / 4, std::max(base.max_tokens, 1));
  Dialogue dialogue = dialogue_of(passages.front());
  append_history(dialogue, history);
  dialogue.messages.push_back(from_user(""));
  const auto request_with = [&](size_t runners_up) {
    std::string& text = dialogue.messages.back().content = reminder;
    for (size_t i = 1; i <= runners_up; ++i)
      text += fmt::format("Another passage:\n{}\n\n", passages[i].source.text);
    // Given a bare question on a short passage, a small model repeats its acknowledgement.
    text += fmt::format("Answer this question: {}", question);
    return request_with_preamble(runtime, dialogue, base);
  };

  Request request = request_with(0);
  for (size_t count = 1; count < passages.size(); ++count) {
    Request longer = request_with(count);
    if (longer.prompt.tokens.size() > room) {
      log::warn("only {} of {} passages fit the context (see -c)", count, passages.size());
      passages.resize(count);
      break;
    }
    request = std::move(longer);
    // Stored behind the first passage, a runner-up's tokens would outlive `rm` of its document.
    request.most_captured = request.owner ? request.owner->tokens : 0;
  }
  return request;
}

Dialogue short_answer_dialogue(const Passage& passage, std::span<const Message> history,
                               std::string_view question) {
  constexpr int kAnswerTokens = 32;
  Dialogue dialogue = for_the_judge(
      passage, history,
      fmt::format("{}\n\nAnswer with a few words from the passage, in its language.", question),
      "Answer:");
  dialogue.enough_tokens = kAnswerTokens;
  return dialogue;
}

// Asked whether the passage gives an answer, a model says no wherever that answer is no.
Dialogue verdict_dialogue(const Passage& passage, std::span<const Message> history,
                          std::string_view reminder, std::string_view question,
                          std::string_view answer) {
  return for_the_judge(passage, history,
                       fmt::format("{}Question: {}\nAnswer: {}\n\nDoes the passage say so?",
                                   reminder, question, trim(answer)),
                       "Answer (yes or no):");
}

}  // namespace kvgraft::knowledge::documents
