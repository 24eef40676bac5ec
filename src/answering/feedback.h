#pragma once

#include <string_view>

#include "fit/judges.h"
#include "kvgraft/knowledge.h"

/// What people say of answers; see the functions of these names in `Knowledge`.
namespace kvgraft::knowledge {

Feedback confirm(Session& session, Judges& judges, std::string_view question,
                 const ConfirmOptions& options);
Feedback reject(Session& session, Judges& judges, std::string_view question, std::string_view as);
Feedback reject_answer(Session& session, std::string_view id);

}  // namespace kvgraft::knowledge
