#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "chat/reply_format.h"
#include "kvgraft/conversation.h"

namespace kvgraft::chat {

/// Two tools, as OpenAI's array, for the calls that `learn_call_syntax` makes.
extern const std::string_view kProbeTools;

/// Gives the text of an assistant's turn with these calls, or "" if the template refuses.
using WriteCalls = std::function<std::string(std::vector<ToolCall>)>;

/// Works out a syntax from how some calls are written, or gives nothing if they fit none.
std::optional<CallSyntax> learn_call_syntax(const WriteCalls& write);

/// A call to the first of the probe's tools.
ToolCall probe_call();

}  // namespace kvgraft::chat
