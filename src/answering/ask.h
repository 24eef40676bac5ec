#pragma once

#include <string_view>

#include "kvgraft/knowledge.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// Routes a question and answers it in the cheapest way that `options` allow. It deposits nothing.
Answer ask(Session& session, std::string_view question, const AskOptions& options);

}  // namespace kvgraft::knowledge
