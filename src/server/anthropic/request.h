#pragma once

#include "kvgraft/chat.h"
#include "server/fields.h"

namespace kvgraft::server {

/// Reads the fields of a request to /v1/messages that decide its prompt.
ChatRequest read_anthropic_request(Fields& fields);

}  // namespace kvgraft::server
