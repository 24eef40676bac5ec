#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "experiments/reproduce/experiment.h"
#include "experiments/reproduce/inputs.h"
#include "kvgraft/json.h"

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

/// The files of one run. Both lists of hashes are as `sha256sum -c` reads them.
///
///     plan.json  inputs/tasks.jsonl  inputs/text.txt    then their hashes in before.sha256
///     raw/EXPERIMENT.jsonl  scores.json  report.html    then their hashes in after.sha256
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path report() const;

  /// Throws InvalidInput if there is anything at the path but an empty folder.
  void require_unused() const;
  /// Writes the plan and the inputs, and returns the hash that stands for them.
  std::string start(const Protocol& protocol, const Inputs& inputs) const;
  void append(std::string_view experiment, const Record& record) const;
  /// Scores the records, and writes the rest.
  Assessment seal() const;

  /// Throws Corrupt unless each file has its hash.
  void check_hashes() const;
  /// Also checks each recorded figure and verdict against the records, and the report if this
  /// release wrote it.
  Assessment verify() const;

  Protocol protocol() const;
  Inputs inputs() const;
  Records records(std::string_view experiment) const;
  /// The names of its files, once it is sealed.
  std::vector<std::string> files() const;

 private:
  std::string read(std::string_view name) const;
  void write(std::string_view name, std::string_view content) const;
  std::string hash_line(const std::string& name) const;
  void write_hashes(std::string_view list, const std::vector<std::string>& names) const;
  void check_hashes(std::string_view list, const std::vector<std::string>& names) const;
  std::vector<std::string> outputs() const;
  Assessment assess() const;
  Assessment rescore() const;

  std::filesystem::path path_;
};

}  // namespace kvgraft::experiments
