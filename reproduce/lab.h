#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "kvgraft/fresh_runs.h"
#include "kvgraft/knowledge.h"
#include "kvgraft/runtime.h"
#include "reproduce/energy.h"
#include "reproduce/run_folder.h"

namespace kvgraft::experiments {

/// What the experiments of one run work with: the model, the inputs, and stores of their own.
///
/// A run that was cut short is resumed by conducting its experiments again. They then skip each
/// record that exists, and find their stores and all finished replies in the run's work folder.
class Lab {
 public:
  /// The store of `runtime` and `knowledge`, as `FreshRuns` names it.
  static constexpr const char* kStore = "lab";
  /// The replies that a vote draws.
  static constexpr int kTries = 5;

  /// Loads the model. The folder must exist.
  Lab(const RunOptions& options, Inputs inputs, RunFolder folder);

  const RunOptions& options() const { return options_; }
  const Sizes& sizes() const { return options_.sizes; }
  const Inputs& inputs() const { return inputs_; }
  const RunFolder& folder() const { return folder_; }
  const ModelInfo& model() const { return model_; }
  const EnergyMeter& meter() const { return meter_; }

  /// Runs an experiment, unless it has finished before. If it fails, that is its last record.
  void conduct(const Experiment& experiment);
  bool has(const std::string& arm, const std::string& item) const;
  /// Writes a record of the running experiment, unless it has that one. Throws if the run has been
  /// interrupted.
  void record(const Record& record);
  /// Records what `make` returns under this arm and item. It is not called if there is one.
  void observe(const std::string& arm, const std::string& item,
               const std::function<Record()>& make);
  void note(std::string text) { record({.arm = kNote, .text = std::move(text)}); }

  /// What `make` returns, with the energy that it took.
  Record metered(const std::function<Record()>& make);
  /// What `make` returned when it was first called under this key, in any experiment.
  Record once(const std::string& key, const std::function<Record()>& make);
  bool remembers(const std::string& key) const { return remembered_.contains(key); }

  /// Calls `work` with each index, and shows how far that is. One may take `most_tokens`.
  void work_through(std::string label, size_t count, size_t most_tokens,
                    const std::function<void(size_t)>& work);
  /// Keeps a solver's replies, and counts their tokens.
  Watch watch();
  /// How many have been decoded under `watch` in this process.
  size_t watched_tokens() const { return watched_tokens_; }

  /// About `tokens` tokens of the inputs' text, which is read as a ring, from the token `first`.
  std::string passage(size_t first, size_t tokens) const;

  Runtime& runtime();
  Knowledge& knowledge();
  Completion generate(Request request);
  Call call(std::string tenant) const { return {std::move(tenant), options_.cancel}; }

  /// Frees the model's memory for another copy of it, and writes out its state.
  void unload();
  const FreshRuns& fresh_runs() const { return fresh_runs_; }
  /// How many tokens' state a store has room for.
  size_t tokens_in_budget() const;

 private:
  Options runtime_options() const;

  const RunOptions& options_;
  Inputs inputs_;
  RunFolder folder_;
  FreshRuns fresh_runs_;
  EnergyMeter meter_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<Knowledge> knowledge_;
  ModelInfo model_;
  std::vector<std::string> pieces_;  ///< The text, token by token.
  std::map<std::string, Record> remembered_;
  size_t watched_tokens_ = 0;
  std::function<void(size_t)> on_tokens_;

  // Of the running experiment.
  std::function<void(const Record&)> on_record_;
  std::set<std::pair<std::string, std::string>> recorded_;
};

}  // namespace kvgraft::experiments
