#pragma once

#include <sys/types.h>

#include <optional>

namespace kvgraft::server {

/// The user who holds the other end of a TCP connection. Empty if no process of this machine does.
std::optional<uid_t> user_at_other_end(int socket);

}  // namespace kvgraft::server
