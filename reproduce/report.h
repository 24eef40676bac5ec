#pragma once

#include <string>

#include "reproduce/assessment.h"

namespace kvgraft::experiments {

/// One page that needs no other file and runs no script.
std::string html_report(const Assessment& assessment);

/// The tables and verdicts, for a terminal.
std::string text_report(const Assessment& assessment);

}  // namespace kvgraft::experiments
