#include "experiments/reproduce/lab.h"

#include <cmath>
#include <utility>

#include "base/cancel.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace kvgraft::experiments {
namespace {

constexpr double kProgressIntervalMs = 30'000;

}  // namespace

Lab::Lab(const ReproduceOptions& options, Sizes sizes, Inputs inputs, RunFolder folder)
    : options_(options),
      sizes_(sizes),
      inputs_(std::move(inputs)),
      folder_(std::move(folder)),
      fresh_runs_(options.program, options.model, options.cancel, folder_.path(), options.budget),
      meter_(options.model.gpu_layers != 0),
      model_(runtime().model()) {
  for (const Token token : runtime().tokenize(inputs_.text + "\n\n")) {
    pieces_.push_back(runtime().detokenize({&token, 1}));
  }
}

void Lab::conduct(const Experiment& experiment) {
  on_record_ = [&, count = 0, silence = Stopwatch()](const Record& record) mutable {
    folder_.append(experiment.name, record);
    ++count;
    if (silence.elapsed_ms() < kProgressIntervalMs) return;
    log::info("{}: {} records so far", experiment.name, count);
    silence = {};
  };
  try {
    throw_if_cancelled(options_.cancel);
    log::info("row {}: {}", experiment.row, experiment.name);
    experiment.run(*this);
  } catch (const std::exception& error) {
    if (!options_.cancel.stop_requested()) log::warn("{}: {}", experiment.name, error.what());
    folder_.append(experiment.name, {.arm = kError, .text = error.what()});
  }
}

// What was cut short is never written, so that it cannot be scored or replayed.
void Lab::record(const Record& record) {
  throw_if_cancelled(options_.cancel);
  on_record_(record);
}

Record Lab::metered(const std::function<Record()>& make) {
  runtime();  // Loading it is no part of any answer.
  meter_.lap();
  Record record = make();
  record.numbers[meter_.unit()] = std::round(meter_.lap() * 1e6) / 1e6;
  return record;
}

Record Lab::once(const std::string& key, const std::function<Record()>& make) {
  if (!remembered_.contains(key)) remembered_.emplace(key, make());
  return remembered_.at(key);
}

std::string Lab::passage(size_t first, size_t tokens) const {
  std::string text;
  for (size_t i = first; i < first + tokens; ++i) text += pieces_[i % pieces_.size()];
  return repair_utf8(text);
}

Runtime& Lab::runtime() {
  if (!runtime_) runtime_ = std::make_unique<Runtime>(runtime_options(), options_.cancel);
  return *runtime_;
}

Knowledge& Lab::knowledge() {
  if (!knowledge_) knowledge_ = std::make_unique<Knowledge>(runtime_options(), runtime());
  return *knowledge_;
}

Completion Lab::generate(Request request) {
  request.cancel = options_.cancel;
  return runtime().generate(request);
}

void Lab::unload() {
  knowledge_.reset();
  runtime_.reset();
}

Options Lab::runtime_options() const {
  return {.model = options_.model,
          .store = StoreOptions{.dir = fresh_runs_.store_dir(kStore), .budget = options_.budget}};
}

}  // namespace kvgraft::experiments
