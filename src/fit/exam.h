#pragma once

#include <optional>
#include <string>

#include "fit/judge.h"

namespace kvgraft::knowledge {

/// Has the reader judge pairs of questions whose verdicts are known. Returns the threshold that
/// parts its yes from its no, or nothing if none does.
std::optional<double> take_exam(Reader& reader);

/// Changes whenever the exam or the judge's prompt does.
std::string exam_hash();

}  // namespace kvgraft::knowledge
