#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "experiments/reproduce/experiment.h"
#include "kvgraft/json.h"

/// A run's plan, and how its experiments scored against it.
namespace kvgraft::experiments {

/// How large the experiments are; see ReproduceOptions.
struct Sizes {
  size_t samples = 0;
  size_t bare_samples = 0;
  size_t reply_tokens = 0;
  size_t longest_prompt = 0;
  size_t store_tokens = 0;
};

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

  /// Whether every experiment ran to its end, and no promise was broken.
  bool passed() const;
  size_t unmeasured_promises() const;
};

void to_json(Json& json, const Assessment& assessment);

}  // namespace kvgraft::experiments
