#pragma once

#include "base/fields.h"
#include "server/routes.h"

namespace kvgraft::server {

/// Answers a chat's last message as `ask` would, for the model `NAME+knowledge`.
HttpReply chat_from_knowledge(Fields& fields, const Visit& visit);

}  // namespace kvgraft::server
