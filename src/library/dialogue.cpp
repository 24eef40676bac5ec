#include "library/dialogue.h"

#include <algorithm>
#include <ctime>
#include <utility>

namespace kvgraft::knowledge {
namespace {

constexpr size_t kEntryMessages = 3;
/// 1 January 2026. Were a template to print today's date, no entry's state would be found tomorrow.
constexpr std::time_t kFixedDate = 1'767'225'600;

}  // namespace

void append_history(Dialogue& dialogue, std::span<const Message> history) {
  // Many templates allow a system message only at the start, so a later one is given as a turn.
  for (const Message& message : history) {
    dialogue.messages.push_back(message.role == "system" ? from_user(message.content) : message);
    if (message.role == "system") dialogue.messages.push_back(from_assistant("Understood."));
  }
}

Conversation conversation_of(const Dialogue& dialogue) {
  Conversation conversation{.messages = dialogue.messages};
  conversation.variables = R"({"enable_thinking": false})";
  conversation.now = kFixedDate;
  conversation.opening = dialogue.opening;
  return conversation;
}

Request request_for(const Runtime& runtime, const Dialogue& dialogue, Request base) {
  Conversation conversation = conversation_of(dialogue);
  // Some templates write the last turn unlike the earlier ones, so an entry alone is rendered
  // with a turn after it, as it will be when it is used.
  const bool entry_alone = !dialogue.owner.empty() && dialogue.messages.size() == kEntryMessages;
  if (entry_alone) conversation.messages.push_back(from_user("?"));
  Prompt prompt = runtime.chat_prompt(conversation);

  // Counted from the end, since a template may fold the system message into the first turn.
  const size_t later_turns = conversation.messages.size() - kEntryMessages;
  if (!dialogue.owner.empty() && prompt.boundaries.size() > later_turns) {
    const size_t turns = prompt.boundaries.size() - later_turns;
    base.owner = Owner{dialogue.owner, prompt.boundaries[turns - 1]};
    if (entry_alone) {
      prompt.tokens.resize(base.owner->tokens);
      prompt.boundaries.resize(turns);
    }
  }

  if (dialogue.shared_opening > 0) {
    conversation.opening.resize(dialogue.shared_opening);
    const std::vector<Token> shared = runtime.chat_prompt(conversation).tokens;
    prompt.boundaries.push_back(std::ranges::mismatch(prompt.tokens, shared).in1 -
                                prompt.tokens.begin());
  }

  base.prompt = std::move(prompt);
  base.stop.insert(base.stop.end(), dialogue.stop.begin(), dialogue.stop.end());
  if (!dialogue.grammar.empty()) base.sampling.grammar = dialogue.grammar;
  return base;
}

}  // namespace kvgraft::knowledge
