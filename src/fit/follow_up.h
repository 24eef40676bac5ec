#pragma once

#include <optional>

#include "fit/candidate.h"
#include "fit/judge.h"

namespace kvgraft::knowledge {

/// Whether a message is short enough to be no more than other values, as "And Canada?" is.
bool may_follow_up(std::string_view message);

/// The last turn's deposit again, on the values that `message` changes or supplies. Without a
/// judge, the message may have no other words than "and" and those of the deposit's question.
std::optional<Fit> follow_up(const Fit& last, Question& message, const Judge* judge);

}  // namespace kvgraft::knowledge
