#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace kvgraft {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< A JSON object, as text.
};

struct Message {
  std::string role;  ///< "system", "user", "assistant" or "tool".
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  std::string tool_call_id;
  std::string name;
};

/// What a chat template renders. All of its text stays text: none becomes a control token.
struct Conversation {
  std::vector<Message> messages;
  std::string tools;      ///< OpenAI's `tools` array as JSON text, or empty.
  std::string variables;  ///< A JSON object of further template variables, or empty.
  bool add_generation_prompt = true;
  std::string opening;  ///< The start of the reply's answer, for the model to continue.
  /// What a template that prints the date takes for the present, read as UTC. Empty: the local
  /// time, and such a template's state is then of use for a day at most.
  std::optional<std::time_t> now;
};

}  // namespace kvgraft
#pragma GCC visibility pop
