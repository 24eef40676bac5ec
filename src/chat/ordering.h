#pragma once

#include "kvgraft/conversation.h"

namespace kvgraft::chat {

/// Gives one order to all that clients send in any, so that equal requests make equal prompts.
///
/// Tools go by name, and their keywords stand as they usually do. The order of `properties` steers
/// what a model writes, so it stays. A call's arguments follow it too: the model most likely wrote
/// them so, and its reply is then grafted when it comes back.
Conversation in_one_order(Conversation conversation);

}  // namespace kvgraft::chat
