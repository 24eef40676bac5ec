#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "kvgraft/completion.h"
#include "kvgraft/conversation.h"
#include "kvgraft/error.h"
#include "kvgraft/runtime.h"

#pragma GCC visibility push(default)
namespace kvgraft {

enum class ToolChoice { Auto, None, Required };

/// A conversation, and what the reply to it must be like.
struct ChatRequest {
  Conversation conversation;
  ToolChoice tool_choice = ToolChoice::Auto;
  std::string tool_name;  ///< If set, the only tool that may be called.
  bool parallel_calls = true;
  std::string schema;   ///< A JSON schema that a reply with no calls must fit, as text; or empty.
  std::string grammar;  ///< GBNF for the whole reply, or empty. It excludes tools and a schema.
  /// Whether the model should reason first, if its template has a switch for that. Empty: as the
  /// template sees fit, but not before a required call or a schema.
  std::optional<bool> reason;
  std::string reasoning_effort;  ///< Such as "low". It counts only if the template takes it.
  bool split_reasoning = true;   ///< False leaves the reasoning and its markers in the content.
};

struct ChatResult {
  Message message;
  Completion completion;  ///< Its text is what the model wrote, markup and all.
  std::string stop;       ///< The stop string that ended the content, if one did.
  size_t reasoning_tokens = 0;
};

/// An InvalidInput that says which part of a ChatRequest is at fault.
class ChatRequestError : public Error {
 public:
  enum class Part { Messages, Tools, ToolChoice, Schema };

  ChatRequestError(Part part, const std::string& message)
      : Error(ErrorKind::InvalidInput, message), part_(part) {}

  Part part() const { return part_; }

 private:
  Part part_;
};

/// One turn of a chat, with any model: it fits the messages to the model's template, holds the
/// reply to its tools or schema, and parses it into reasoning, content and calls.
///
///     const ChatTurn turn(runtime, {.conversation = {.messages = {{"user", "Hello"}}}});
///     std::cout << turn.run({.max_tokens = 64}).message.content;
class ChatTurn {
 public:
  /// Gets what a token adds to the message, which may be nothing, and the token. A last call with
  /// no token has what was held back. A tool call arrives whole.
  using OnDelta = std::function<void(const Message& delta, const Step* step)>;

  /// Makes the prompt and the grammar. `runtime` must outlive this. Throws ChatRequestError.
  ChatTurn(Runtime& runtime, ChatRequest request);

  const Prompt& prompt() const;

  /// Generates a reply, as `Runtime::generate` does with `settings` and this prompt. Stop strings
  /// apply to the content alone. It may be called again, also from several threads at once.
  ///
  /// Throws InvalidInput if the reply breaks a part of the schema that no grammar can hold.
  ChatResult run(Request settings = {}, const OnDelta& on_delta = {}) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace kvgraft
#pragma GCC visibility pop
