#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/conversation.h"

namespace kvgraft::chat {

/// The bytes `[begin, end)` of a rendering.
struct Segment {
  size_t begin = 0;
  size_t end = 0;
  /// True if the template wrote them: only there may a control string become a control token.
  /// False if they came from the conversation.
  bool markup = false;
};

struct Rendering {
  std::string text;
  /// Tile `text` in order; none is empty, and neighbours differ in `markup`. An edge between two
  /// segments is no token edge: tokenize the text between two control tokens in one piece.
  std::vector<Segment> segments;
  /// Strictly ascending offsets at which a turn ends, its closing markup included; never 0. Turns
  /// need not match messages: a template may add a system turn, or merge one into the next.
  std::vector<size_t> turn_ends;
};

/// A model's Jinja chat template, run as Hugging Face's `apply_chat_template` runs it.
/// Immutable, so thread-safe.
class ChatTemplate {
 public:
  /// An empty `source` selects ChatML. Throws InvalidInput if it does not parse.
  /// A template may or may not write `bos_token` itself: do not add it twice.
  ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token);

  /// Throws InvalidInput if the template refuses the conversation, or exceeds its limits on depth,
  /// steps or output.
  Rendering render(const Conversation& conversation) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace kvgraft::chat
