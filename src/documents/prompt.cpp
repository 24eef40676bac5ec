#include "documents/prompt.h"

#include <algorithm>

#include "base/log.h"
#include "library/dialogue.h"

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

std::string posed(const Passage& first, std::span<const Passage> runners_up,
                  std::string_view question) {
  std::string text = first.named_rows.empty() ? "" : first.named_rows + "\n";
  for (const Passage& passage : runners_up) {
    text += fmt::format("Another passage:\n{}\n\n", passage.source.text);
  }
  return text.append(question);
}

}  // namespace

Request capture_request(const Runtime& runtime, const Passage& passage, Request base) {
  base.max_tokens = 0;
  return request_with_preamble(runtime, dialogue_of(passage), std::move(base));
}

Request question_request(const Runtime& runtime, std::span<const Passage> passages,
                         std::span<const Message> history, std::string_view question,
                         const Request& base) {
  const size_t context = runtime.model().context;
  const size_t room = context - std::min<size_t>(context / 4, std::max(base.max_tokens, 1));
  Dialogue dialogue = dialogue_of(passages.front());
  append_history(dialogue, history);
  dialogue.messages.push_back(from_user(""));
  const auto request_with = [&](size_t runners_up) {
    dialogue.messages.back().content =
        posed(passages.front(), passages.subspan(1, runners_up), question);
    return request_with_preamble(runtime, dialogue, base);
  };

  Request request = request_with(0);
  for (size_t count = 1; count < passages.size(); ++count) {
    Request longer = request_with(count);
    if (longer.prompt.tokens.size() > room) {
      log::warn("only {} of {} passages fit the context (see -c)", count, passages.size());
      break;
    }
    request = std::move(longer);
    // Stored behind the first passage, a runner-up's tokens would outlive `rm` of its document.
    request.most_captured = request.owner ? request.owner->tokens : 0;
  }
  return request;
}

}  // namespace kvgraft::knowledge::documents
