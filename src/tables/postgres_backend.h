#pragma once

#include <memory>
#include <string>

#include "sandbox/sandbox.h"
#include "tables/backend.h"

namespace kvgraft::knowledge::tables {

/// Connects to a URL from `without_secrets`. Throws InvalidInput with the server's reason.
std::unique_ptr<Backend> open_postgres(const std::string& url, const Limits& limits);

}  // namespace kvgraft::knowledge::tables
