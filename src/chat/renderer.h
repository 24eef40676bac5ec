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

  void append(std::string_view more, bool markup);

  /// What the template wrote after the conversation's last text.
  std::string_view last_markup() const;
};

/// The form in which a template wants its messages' fields.
struct Conventions {
  std::string reasoning_field = "reasoning_content";
  bool always_has_reasoning = false;  ///< Set that field even where it is empty.
  bool arguments_as_text = false;     ///< Rather than as an object.
  bool null_beside_calls = false;     ///< The content of a message with only calls is none, not "".
  bool content_as_parts = false;
  bool always_has_tools = false;  ///< No tools are an empty list, rather than none.
  /// For a template that ignores calls: Jinja that writes `calls` for the end of the content.
  std::string_view call_writer;
};

/// A Jinja chat template, run as Hugging Face's `apply_chat_template` runs it.
/// Immutable, so thread-safe.
class Renderer {
 public:
  /// An empty `source` selects ChatML. Throws InvalidInput if it does not parse.
  /// A template may or may not write `bos_token` itself: do not add it twice.
  Renderer(std::string_view source, std::string bos_token, std::string eos_token);

  /// Renders all but the conversation's `opening`. Throws InvalidInput if the template refuses, or
  /// exceeds its limits on depth, steps or output.
  Rendering render(const Conversation& conversation, const Conventions& conventions = {}) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace kvgraft::chat
