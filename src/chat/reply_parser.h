#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/reply_format.h"
#include "chat/tools.h"
#include "kvgraft/conversation.h"

namespace kvgraft::chat {

/// Splits a reply into reasoning, content and tool calls while it is being generated. The outcome
/// does not depend on how the text is cut into pieces. White space next to a marker is dropped.
/// A call that is malformed or cut off becomes content, so no text is lost. A call within the
/// reasoning counts only if the model ends its reply there.
class ReplyParser {
 public:
  /// Where in the reply the parser is. A prompt may have opened the reasoning or the content.
  enum class Place { Start, Reasoning, BetweenParts, Content, AfterCall };

  /// `format` and `tools` must outlive the parser.
  ReplyParser(const ReplyFormat& format, const std::vector<Tool>& tools, Place place);

  /// Returns what `text` adds to the message. Holds back what may still become a marker or a call.
  Message feed(std::string_view text);

  /// Ends the reply, and returns what was held back. `is_cut_off` says that the model had not
  /// ended.
  Message finish(bool is_cut_off = false);

  bool is_reasoning() const { return place_ == Place::Reasoning; }

 private:
  /// What a scanner found, which counts only if it was not starved.
  struct Found {
    Place place;
    std::optional<ToolCall> call;
  };

  Message drain();
  /// Each returns false once it needs more text.
  bool read_markup(Message& delta);
  bool read_text(std::string& target, Message& delta);

  std::optional<Found> find_markup(Scanner& scanner) const;
  std::optional<Found> find_call(Scanner& scanner) const;
  /// Whether the rest of the reply is whole calls. It moves nothing.
  bool has_only_calls_left(Scanner& scanner) const;
  std::optional<ToolCall> read_next_call(Scanner& scanner) const;
  void apply(const Scanner& scanner, Found found, Message& delta);

  const ReplyFormat& format_;
  const std::vector<Tool>& tools_;
  Place place_;
  std::string pending_;
  bool skips_space_;
  bool is_finished_ = false;
  bool is_cut_off_ = false;
};

/// Adds a delta to the message so far.
void append(Message& message, const Message& delta);

}  // namespace kvgraft::chat
