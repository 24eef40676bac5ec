#pragma once

#include <string>
#include <string_view>

#include "chat/tool_syntax.h"
#include "kvgraft/conversation.h"
#include "kvgraft/json.h"

namespace kvgraft::chat {

/// How a model marks up its replies.
struct ReplyFormat {
  ToolSyntax tools = ToolSyntax::None;
  Markers reasoning;  ///< Empty if the model does not reason aloud.

  /// Recognises the format by the markers that a chat template mentions.
  static ReplyFormat of_template(std::string_view source);

  bool is_plain() const { return tools == ToolSyntax::None && reasoning.open.empty(); }
};

/// Splits a reply into reasoning, content and tool calls while it is being generated. The outcome
/// does not depend on how the text is cut into pieces. White space next to a marker is dropped.
/// A call that is malformed or cut off becomes content, so no text is lost.
class ReplyParser {
 public:
  /// `prompt_end` is the end of the prompt, which may already have opened the reasoning.
  /// `tools` is as for `parse_tool_call`, and must outlive the parser.
  ReplyParser(const ReplyFormat& format, std::string_view prompt_end, const Json& tools);

  /// Returns what `text` adds to the message. Holds back what may still become a marker or a call.
  Message feed(std::string_view text);

  /// Ends the reply, and returns what was held back.
  Message finish();

 private:
  enum class State { Start, Reasoning, AfterMarker, Content, Call };

  /// Each returns false once it needs more text.
  bool advance(Message& delta);
  bool skip_opening();
  bool copy_until(std::string_view marker, std::string& target);
  bool read_call(Message& delta);

  Message drain();
  void skip_space();

  ReplyFormat format_;
  Markers call_;
  const Json& tools_;
  State state_ = State::Start;
  std::string pending_;
  bool has_reasoning_ = false;
  bool finished_ = false;
};

/// Adds a delta to the message so far.
void append(Message& message, const Message& delta);

}  // namespace kvgraft::chat
