#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "kvgraft/options.h"
#include "server/options.h"

namespace kvgraft::server {

/// Loads the model, calls `on_ready` with the server's URL, and serves until `stop`.
/// Captured state is on disk when this returns.
void serve(const Options& options, const ServerOptions& server, const std::stop_token& stop,
           const std::function<void(const std::string&)>& on_ready);

}  // namespace kvgraft::server
