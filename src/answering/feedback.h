#pragma once

#include <string_view>

#include "kvgraft/knowledge.h"
#include "library/session.h"

/// What people say of answers; see `Knowledge::confirm` and `Knowledge::reject`.
namespace kvgraft::knowledge {

Feedback confirm(Session& session, std::string_view question, const ConfirmOptions& options);
Feedback reject(Session& session, std::string_view question, std::string_view as);

}  // namespace kvgraft::knowledge
