#pragma once

#include "base/fields.h"
#include "kvgraft/chat.h"

namespace kvgraft::server {

/// Reads the fields of a request to /v1/messages that decide its prompt.
ChatRequest read_anthropic_request(Fields& fields);

}  // namespace kvgraft::server
