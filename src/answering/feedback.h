#pragma once

#include <string_view>

#include "fit/judges.h"
#include "kvgraft/knowledge.h"

/// What people say of answers; see `Knowledge::confirm` and `Knowledge::reject`.
namespace kvgraft::knowledge {

Feedback confirm(Session& session, Judges& judges, std::string_view question,
                 const ConfirmOptions& options);
Feedback reject(Session& session, Judges& judges, std::string_view question, std::string_view as);

}  // namespace kvgraft::knowledge
