#include "reproduce/lab.h"

#include <cmath>
#include <utility>

#include "base/cancel.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "command/flags.h"

namespace kvgraft::experiments {
namespace {

constexpr double kProgressIntervalMs = 30'000;

std::pair<std::string, std::string> key_of(const Record& record) {
  return {record.arm, record.arm == kNote ? record.text : record.item};
}

}  // namespace

Lab::Lab(const RunOptions& options, Inputs inputs, RunFolder folder)
    : options_(options),
      inputs_(std::move(inputs)),
      folder_(std::move(folder)),
      fresh_runs_(options.program, options.models.model, options.cancel, folder_.work(),
                  options.budget()),
      meter_(options.models.model.gpu_layers != 0),
      model_(runtime().model()) {
  for (const Token token : runtime().tokenize(inputs_.text + "\n\n")) {
    pieces_.push_back(runtime().detokenize({&token, 1}));
  }
  for (Record& record : folder_.remembered())
    remembered_.emplace(std::exchange(record.arm, ""), record);
}

void Lab::conduct(const Experiment& experiment) {
  recorded_.clear();
  for (const Record& record : folder_.records(experiment.name)) recorded_.insert(key_of(record));
  on_record_ = [&, silence = Stopwatch()](const Record& record) mutable {
    folder_.append(experiment.name, record);
    if (silence.elapsed_ms() < kProgressIntervalMs) return;
    log::info("{}: {} records so far", experiment.name, recorded_.size());
    silence = {};
  };
  try {
    once(fmt::format("row {}", experiment.row), [&] {
      throw_if_cancelled(options_.cancel);
      log::info("row {}: {}", experiment.row, experiment.name);
      experiment.run(*this);
      return Record();
    });
  } catch (const std::exception& error) {
    if (!options_.cancel.stop_requested()) log::warn("{}: {}", experiment.name, error.what());
    folder_.append(experiment.name, {.arm = kError, .text = error.what()});
  }
}

bool Lab::has(const std::string& arm, const std::string& item) const {
  return recorded_.contains({arm, item});
}

// What was cut short is never written, so that it cannot be scored or replayed.
void Lab::record(const Record& record) {
  throw_if_cancelled(options_.cancel);
  if (recorded_.insert(key_of(record)).second) on_record_(record);
}

void Lab::observe(const std::string& arm, const std::string& item,
                  const std::function<Record()>& make) {
  if (has(arm, item)) return;
  Record made = make();
  made.arm = arm;
  made.item = item;
  record(made);
}

Record Lab::metered(const std::function<Record()>& make) {
  runtime();  // Loading it is no part of any answer.
  meter_.lap();
  Record record = make();
  record.numbers[meter_.unit()] = std::round(meter_.lap() * 1e6) / 1e6;
  return record;
}

Record Lab::once(const std::string& key, const std::function<Record()>& make) {
  if (!remembers(key)) {
    Record made = make();
    throw_if_cancelled(options_.cancel);
    remembered_.emplace(key, made);
    made.arm = key;
    folder_.remember(made);
  }
  return remembered_.at(key);
}

void Lab::work_through(std::string label, size_t count, size_t most_tokens,
                       const std::function<void(size_t)>& work) {
  const auto progress = std::make_shared<Progress>(std::move(label), count);
  on_tokens_ = [shown = std::weak_ptr(progress), most_tokens](size_t tokens) {
    if (const auto display = shown.lock()) display->add_tokens(tokens, most_tokens);
  };
  for (size_t i = 0; i < count; ++i) {
    work(i);
    progress->advance();
  }
}

Watch Lab::watch() {
  return {folder_.work() / "replies", [this](size_t tokens) {
            watched_tokens_ += tokens;
            if (on_tokens_) on_tokens_(tokens);
          }};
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

// Each block also has a header, and a recurrent model's has a snapshot.
size_t Lab::tokens_in_budget() const {
  return options_.budget() / 5 * 4 / std::max<size_t>(model_.state_bytes_per_token, 1);
}

Options Lab::runtime_options() const {
  Options options = options_.models;
  options.model =
      cli::with_room_for(options.model, options_.parallel, kTries + 1, sizes().reply_tokens);
  options.store = {.dir = fresh_runs_.store_dir(kStore), .budget = options_.budget()};
  options.tenant.clear();
  return options;
}

}  // namespace kvgraft::experiments
