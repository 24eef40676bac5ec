#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/pattern.h"

namespace kvgraft::chat {

/// Arguments that are written one by one, rather than as a JSON object. The examples are
/// Qwen 3.5's.
struct ArgumentTags {
  Pattern string_open;   ///< "<parameter=KEY>\n"
  Pattern string_close;  ///< "\n</parameter>\n"
  Pattern value_open;    ///< The same for a value that is no string.
  Pattern value_close;
  Pattern separator;
  /// Set if values end by themselves, as in `f(city="Oslo", days=2)`: what stands around a string.
  std::string quote;
  bool has_cdata = false;  ///< Whether a value may stand in XML's `<![CDATA[...]]>`.
};

/// How a model writes its calls: an opening, arguments, then `next` and arguments for each further
/// call, then `close`. The examples are Qwen 3's.
struct CallSyntax {
  /// "<tool_call>\n". The first is the template's; the others are what models also write.
  std::vector<Pattern> openings;
  Pattern next;   ///< "\n</tool_call>\n<tool_call>\n"
  Pattern close;  ///< "\n</tool_call><|im_end|>". The reply may end anywhere within it.
  bool is_parallel = false;

  /// Set if the name and the arguments stand in one JSON object, whose keys may come in any order.
  std::string name_key;
  std::string arguments_key;
  Pattern object_open;   ///< `{"name": "NAME", "arguments": `
  Pattern object_close;  ///< "}"

  std::optional<ArgumentTags> tags;
};

/// How a model marks up its replies. Any part may be empty. The examples are gpt-oss's.
struct ReplyFormat {
  Pattern reasoning_open;   ///< "<|channel|>analysis<|message|>"
  Pattern reasoning_close;  ///< "<|end|>"
  Pattern restart;          ///< "<|start|>assistant", after the reasoning.
  Pattern content_open;     ///< "<|channel|>final<|message|>"
  Pattern content_close;    ///< "<|return|>"
  /// "<|channel|>commentary<|message|>": content before a call, which ends as the reasoning does.
  Pattern preamble_open;
  std::optional<CallSyntax> calls;

  bool reasons() const { return !reasoning_close.empty(); }
  bool is_plain() const { return !reasons() && !calls && content_open.empty(); }

  /// Whether a prompt that ends in this markup has opened the reasoning.
  bool opens_reasoning(std::string_view prompt_end) const {
    const size_t open = prompt_end.rfind(to_text(reasoning_open));
    return reasons() && open != prompt_end.npos &&
           prompt_end.find(to_text(reasoning_close), open) == prompt_end.npos;
  }
};

}  // namespace kvgraft::chat
