#pragma once

#include <nlohmann/json.hpp>

#include "chat/reply_parser.h"
#include "server/openai/generation.h"

namespace kvgraft::server {

/// A request to /v1/chat/completions, checked against what the model can do.
struct ChatRequest {
  Generation generation;
  Prompt prompt;
  Json tools = Json::array();  ///< Those that the model may call.
  chat::ReplyFormat format;    ///< The markup to expect in this reply.
};

ChatRequest read_chat_request(Fields& fields, const Visit& visit);

}  // namespace kvgraft::server
