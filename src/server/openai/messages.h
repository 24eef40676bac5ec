#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "base/fields.h"
#include "kvgraft/conversation.h"

namespace kvgraft::server {

/// Reads `messages`, of which there must be one or more.
std::vector<Message> read_messages(Fields& fields);

/// A whole reply, as a choice's `message`.
Json message_json(const Message& message);

/// What a piece adds to a reply that has `earlier_calls`, as a chunk's `delta`.
Json delta_json(const Message& piece, size_t earlier_calls);

}  // namespace kvgraft::server
