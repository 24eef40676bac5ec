#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <stop_token>
#include <string>
#include <vector>

#include "kvgraft/json.h"
#include "kvgraft/options.h"

#pragma GCC visibility push(default)
namespace kvgraft {

struct ReproduceOptions {
  ModelOptions model;
  std::filesystem::path program;         ///< The `kvgraft` command, which makes each fresh process.
  std::filesystem::path out;             ///< A new or empty folder for the run.
  std::vector<std::string> experiments;  ///< Names, or numbers of rows. Empty: all.
  /// Task files, text files, and folders of them. Our own examples stand in for what they lack.
  std::vector<std::filesystem::path> data;
  std::string teacher;               ///< As in LearnOptions.
  uint64_t budget = kDefaultBudget;  ///< For each of the run's own stores.

  bool quick = false;      ///< Chooses small values for those below that are 0.
  int samples = 0;         ///< Cases behind each figure.
  int bare_samples = 0;    ///< The same where the model answers in prose, which is slow.
  int reply_tokens = 0;    ///< Most tokens in a reply.
  int longest_prompt = 0;  ///< In tokens, for the time to the first token.
  int store_tokens = 0;    ///< The size of the large store.

  std::stop_token cancel;  ///< Ends the run early; finished experiments are scored.
  std::string encoding;    ///< Of the files in `data`; empty to guess it.
};

struct Findings {
  bool passed = false;
  std::string summary;  ///< Tables for a terminal.
  Json json;            ///< The same as one object.
};

/// Runs the paper's experiments, and writes their plan, raw outputs, scores and report. It passes
/// if all ran and kvgraft broke none of its promises, whether or not the paper's claims held.
Findings reproduce(const ReproduceOptions& options);

/// Checks a run's hashes and scores it again, with no model. Throws Corrupt if a hash or a recorded
/// figure differs, or the report of a run that this release made.
Findings verify_run(const std::filesystem::path& run);

/// Repeats a run on its own inputs and sizes, and passes if each logit hash is the recorded one.
/// An empty `options.model.name` is the recorded model, and an empty `options.out` keeps nothing.
Findings replay_run(const std::filesystem::path& run, const ReproduceOptions& options);

}  // namespace kvgraft
#pragma GCC visibility pop
