#pragma once

#include <optional>
#include <vector>

#include "chat/reply_format.h"
#include "chat/tools.h"
#include "kvgraft/conversation.h"

namespace kvgraft::chat {

/// Reads `opening` and the arguments after it, and leaves the call's id empty. Gives nothing, and
/// moves nothing, if there is no well-formed call or the scanner is starved. A call to a strict
/// tool that breaks its schema is none, and with `known_only` neither is one to an unknown tool.
std::optional<ToolCall> read_call(Scanner& scanner, Atoms opening, const CallSyntax& syntax,
                                  const std::vector<Tool>& tools, bool known_only);

}  // namespace kvgraft::chat
