#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

struct CheckResult {
  Check check = Check::Answer;
  bool passed = false;
};

/// The checks that ran on one answer to one question, in order.
using Checks = std::vector<CheckResult>;

/// The one rule for calling an answer verified: a check ran, and every check that ran passed.
/// Returns the last of them, or nothing if the answer is not verified.
inline std::optional<Check> checked_by(const Checks& checks) {
  if (checks.empty() || !std::ranges::all_of(checks, &CheckResult::passed)) return std::nullopt;
  return checks.back().check;
}

}  // namespace kvgraft::knowledge
