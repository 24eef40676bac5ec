#pragma once

#include <optional>
#include <string_view>

#include "kvgraft/conversation.h"
#include "kvgraft/json.h"

namespace kvgraft::chat {

/// How a model writes a tool call.
enum class ToolSyntax {
  None,
  Qwen,    ///< In `<tool_call>`: `{"name": ..., "arguments": ...}`.
  Qwen35,  ///< In `<tool_call>`: `<function=f><parameter=x>...`.
  Llama3,  ///< `{"name": ..., "parameters": ...}` as the whole reply.
  Gemma4,  ///< In `<|tool_call>`: `call:f{x:<|"|>text<|"|>}`.
};

struct Markers {
  std::string_view open;
  std::string_view close;
};

/// What stands around a call. Empty for a syntax that has no markers.
constexpr Markers call_markers(ToolSyntax syntax) {
  if (syntax == ToolSyntax::Gemma4) return {"<|tool_call>", "<tool_call|>"};
  if (syntax == ToolSyntax::None || syntax == ToolSyntax::Llama3) return {};
  return {"<tool_call>", "</tool_call>"};
}

/// Reads the text between a call's markers; empty if it is no well-formed call. The id is left
/// empty. `tools`, OpenAI's array, says which arguments are strings where the syntax does not.
std::optional<ToolCall> parse_tool_call(ToolSyntax syntax, std::string_view body,
                                        const Json& tools);

}  // namespace kvgraft::chat
