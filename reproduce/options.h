#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "kvgraft/options.h"

namespace kvgraft::experiments {

/// How large the experiments are.
struct Sizes {
  size_t samples = 0;         ///< Cases behind each figure.
  size_t bare_samples = 0;    ///< The same where the model answers in prose, which is slow.
  size_t reply_tokens = 0;    ///< Most tokens in a reply.
  size_t longest_prompt = 0;  ///< In tokens, for the time to the first token.
  size_t store_tokens = 0;    ///< The size of the large store.
  size_t token_budget = 0;    ///< What each solver may spend on a task of the library.
};

struct RunOptions {
  Options models;                        ///< Of its store, only the budget counts.
  int parallel = 0;                      ///< 0: as suits the machine.
  std::filesystem::path program;         ///< The `kvgraft` command, which makes each fresh process.
  std::filesystem::path out;             ///< The run's folder.
  std::vector<std::string> experiments;  ///< Names, or numbers of rows. Empty: all.
  /// Task files, text files, and folders of them. Our own examples stand in for what they lack.
  std::vector<std::filesystem::path> data;
  std::string encoding;  ///< Of those files; empty to guess it.
  std::string teacher;   ///< As in LearnOptions.
  std::string teacher_model;
  std::string reasoning;  ///< Empty is "auto".

  bool quick = false;  ///< Chooses small values for those of `sizes` that are 0.
  Sizes sizes;

  std::stop_token cancel;  ///< Ends the run early; finished experiments are scored.

  uint64_t budget() const { return models.store.budget.value_or(kDefaultBudget); }
};

}  // namespace kvgraft::experiments
