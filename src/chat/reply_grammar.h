#pragma once

#include <string>
#include <vector>

#include "chat/reply_format.h"
#include "chat/tools.h"

namespace kvgraft::chat {

/// What a reply must be.
struct ReplyRules {
  std::vector<Tool> tools;  ///< Those that it may call.
  bool must_call = false;
  bool may_call_several = true;
  const Json* schema = nullptr;  ///< If set, a reply that calls nothing is JSON that fits it.
  bool may_reason = false;
  bool is_reasoning = false;  ///< Whether the prompt has opened the reasoning.
};

/// A grammar for a whole reply. A call's arguments fit the tool's schema. If that schema cannot be
/// read they are any object, unless the tool is strict: then this throws InvalidInput.
std::string reply_grammar(const ReplyFormat& format, const ReplyRules& wanted);

}  // namespace kvgraft::chat
