#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "experiments/fresh_run.h"
#include "experiments/reproduce/energy.h"
#include "experiments/reproduce/run_folder.h"
#include "kvgraft/knowledge.h"
#include "kvgraft/reproduce.h"
#include "kvgraft/runtime.h"

namespace kvgraft::experiments {

/// What the experiments of one run work with: the model, the inputs, and stores of their own.
class Lab {
 public:
  /// The store of `runtime` and `knowledge`, as `FreshRuns` names it.
  static constexpr const char* kStore = "lab";

  /// Loads the model. The folder must exist: the stores lie in it for as long as this lives.
  Lab(const ReproduceOptions& options, Sizes sizes, Inputs inputs, RunFolder folder);

  const ReproduceOptions& options() const { return options_; }
  const Sizes& sizes() const { return sizes_; }
  const Inputs& inputs() const { return inputs_; }
  const RunFolder& folder() const { return folder_; }
  const ModelInfo& model() const { return model_; }
  const EnergyMeter& meter() const { return meter_; }

  /// Runs an experiment. If it fails, that is its last record.
  void conduct(const Experiment& experiment);
  /// Writes a record of the running experiment. Throws if the run has been interrupted.
  void record(const Record& record);
  void note(std::string text) { record({.arm = kNote, .text = std::move(text)}); }

  /// What `make` returns, with the energy that it took.
  Record metered(const std::function<Record()>& make);
  /// What `make` returned when it was first called under this key, in any experiment.
  Record once(const std::string& key, const std::function<Record()>& make);

  /// About `tokens` tokens of the inputs' text, which is read as a ring, from the token `first`.
  std::string passage(size_t first, size_t tokens) const;

  Runtime& runtime();
  Knowledge& knowledge();
  Completion generate(Request request);
  Call call(std::string tenant) const { return {std::move(tenant), options_.cancel}; }

  /// Frees the model's memory for another copy of it, and writes out its state.
  void unload();
  const FreshRuns& fresh_runs() const { return fresh_runs_; }

 private:
  Options runtime_options() const;

  const ReproduceOptions& options_;
  Sizes sizes_;
  Inputs inputs_;
  RunFolder folder_;
  FreshRuns fresh_runs_;
  EnergyMeter meter_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<Knowledge> knowledge_;
  ModelInfo model_;
  std::vector<std::string> pieces_;  ///< The text, token by token.
  std::map<std::string, Record> remembered_;
  std::function<void(const Record&)> on_record_;
};

}  // namespace kvgraft::experiments
