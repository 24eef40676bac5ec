#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "kvgraft/json.h"
#include "reproduce/options.h"

namespace kvgraft::experiments {

struct Findings {
  bool passed = false;
  std::string summary;  ///< Tables for a terminal.
  Json json;            ///< The same as one object.
};

/// Runs the paper's experiments, and writes their plan, raw outputs, scores and report. It passes
/// if all ran and kvgraft broke none of its promises, whether or not the paper's claims held.
Findings start_run(const RunOptions& options);

/// Goes on with the run in `options.out`, or starts it. What `options` say of the plan must be what
/// the run says. An empty name is the recorded model.
Findings resume_run(const RunOptions& options);

/// Checks a run's hashes and scores it again, with no model. Throws Corrupt if a hash or a recorded
/// figure differs, or the report of a run that this release made.
Findings verify_run(const std::filesystem::path& run);

/// Repeats a run on its own inputs and sizes, and passes if each logit hash is the recorded one.
/// An empty name is the recorded model, and an empty `options.out` keeps nothing.
Findings replay_run(const std::filesystem::path& run, const RunOptions& options);

}  // namespace kvgraft::experiments
