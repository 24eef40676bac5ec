#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "kvgraft/json.h"
#include "reproduce/experiment.h"
#include "reproduce/options.h"

/// A run's plan, and how its experiments scored against it.
namespace kvgraft::experiments {

/// What is written down before a run.
struct Protocol {
  struct Step {
    std::string name;
    std::vector<Criterion> criteria;
  };

  int format = 1;
  std::string kvgraft;  ///< The release.
  std::string started;
  std::string model;
  std::string identity;
  std::string exactness;
  int context = 0;
  std::string teacher;
  std::string teacher_model;
  std::string reasoning;  ///< Empty in a plan from before the ladder could reason.
  std::string hardware;
  std::string energy;  ///< Its source.
  Sizes sizes;
  std::vector<Step> experiments;

  bool is_of_this_release() const;
};

/// One experiment, scored.
struct Result {
  const Experiment* experiment = nullptr;
  Score score;
  std::vector<std::pair<Criterion, Outcome>> verdicts;
  std::vector<std::string> notes;
  std::string error;  ///< Why it ended early; it then has no score.
};

struct Assessment {
  Protocol protocol;
  std::string plan_sha256;  ///< Of before.sha256, which covers the plan and the inputs.
  std::vector<Result> results;

  bool has_finished() const;
  /// Whether it has, and no promise was broken.
  bool passed() const;
  size_t unmeasured_promises() const;
};

void to_json(Json& json, const Assessment& assessment);

}  // namespace kvgraft::experiments
