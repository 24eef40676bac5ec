#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/runtime.h"

namespace kvgraft::knowledge {

/// A conversation, and the constraints on the model's next reply.
struct Dialogue {
  std::vector<Message> messages;
  std::string opening;  ///< The start of the reply, which we write for the model.
  std::string grammar;
  std::vector<std::string> stop;
  /// The entry that the first three messages hold, if any: a system message and one exchange.
  std::string owner;
  std::string advice;  ///< Added to the system message for a large model, which can follow it.
  /// How many bytes of `opening` other dialogues have too. The prompt has a boundary there.
  size_t shared_opening = 0;
  int enough_tokens = 0;       ///< If the start of a line will do, the judge stops after so many.
  size_t usual_tokens = 1024;  ///< What a model that thinks first must leave for the reply.
};

inline Message from_system(std::string_view text) {
  return {.role = "system", .content = std::string(text)};
}
inline Message from_user(std::string_view text) {
  return {.role = "user", .content = std::string(text)};
}
inline Message from_assistant(std::string_view text) {
  return {.role = "assistant", .content = std::string(text)};
}

/// Adds the turns of a conversation that came before the question.
void append_history(Dialogue& dialogue, std::span<const Message> history);

/// The dialogue's turns and opening, for a model that does not think first.
Conversation conversation_of(const Dialogue& dialogue);

/// `base` with the dialogue as its prompt, and with the entry as the owner of its part.
Request request_for(const Runtime& runtime, const Dialogue& dialogue, Request base);

}  // namespace kvgraft::knowledge
