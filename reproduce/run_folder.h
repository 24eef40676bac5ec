#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "reproduce/assessment.h"
#include "reproduce/inputs.h"

namespace kvgraft::experiments {

/// The files of one run. Both lists of hashes are as `sha256sum -c` reads them.
///
///     plan.json  inputs/tasks.jsonl  inputs/text.txt    then their hashes in before.sha256
///     raw/EXPERIMENT.jsonl  scores.json  report.html    then their hashes in after.sha256
///     work/                                             until every experiment has finished
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path report() const;
  std::filesystem::path work() const { return path_ / "work"; }
  bool has_started() const;

  /// Throws InvalidInput if there is anything at the path but an empty folder, or one in which a
  /// run was killed before it had started.
  void require_unused() const;
  /// Creates the folder and `work`. Throws Busy if another process holds what this returns.
  File claim() const;
  /// Writes the plan and the inputs, and returns the hash that stands for them.
  std::string start(const Protocol& protocol, const Inputs& inputs) const;
  void append(std::string_view experiment, const Record& record) const;
  /// Keeps a record in `work`, for a run that is resumed.
  void remember(const Record& record) const;
  Records remembered() const;
  /// Unseals a run, and drops its errors and any line that a kill has cut.
  void reopen() const;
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
  Records records_in(const std::string& name) const;
  void drop_cut_line(const std::string& name) const;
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
