#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fit/candidate.h"
#include "fit/judge.h"

namespace kvgraft::knowledge {

struct FitOptions {
  Day today;
  /// Whether a deposit's program may be run, to infer its parameters on first use.
  bool may_run = true;
  /// Called only when other words have to be read. Null if there is no judge.
  std::function<const Judge*()> judge = [] { return nullptr; };
  std::span<const Message> history;  ///< A short question may follow on from these turns.
  bool by_wording_alone = false;     ///< Ends the search after the same wording.
};

struct Fitting {
  /// Best first. If the first lacks an argument, it is the only one.
  std::vector<Fit> fits;
  std::vector<Deposit> near;  ///< If none fits, those that are near, nearest first.
  std::vector<std::string> explanation;
  std::optional<std::string> obstacle;  ///< As `Question::obstacle_to` the nearest.
};

}  // namespace kvgraft::knowledge
