#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/progress.h"
#include "command/command.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::cli {

struct RecordJob {
  std::string path;   ///< Of a task file, or "-" for standard input.
  std::string label;  ///< For the progress display.
  bool questions_only = false;
  /// Does the work of one of `all`, and returns what prints its result.
  std::function<std::function<void()>(const Task&, std::span<const Task> all)> handle;
  /// Prints what stands in for the result of a bad record, if anything should.
  std::function<void(size_t line, const std::string& error)> on_bad;
  /// Gets the progress display before the first record.
  std::function<void(Progress&)> on_start;
};

/// Works through a task file with progress. A bad record is named by its line, and the others go
/// on. Returns the exit code: 2 if any record was bad.
int for_each_record(const Globals& globals, const RecordJob& job);

}  // namespace kvgraft::cli
