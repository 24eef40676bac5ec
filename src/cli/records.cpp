#include "cli/records.h"

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/progress.h"

namespace kvgraft::cli {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{512} << 20;

std::vector<TaskRecord> read_records(const RecordJob& job, std::string_view encoding) {
  const std::string bytes = read_file(job.path == "-" ? "/dev/stdin" : job.path, kMaxFileBytes);
  try {
    std::vector<TaskRecord> records = parse_tasks(bytes, job.questions_only, encoding);
    if (records.empty()) fail(ErrorKind::InvalidInput, "it has no records");
    return records;
  } catch (const Error& error) {
    fail(error.kind(), "cannot read {}: {}", job.path, error.what());
  }
}

[[noreturn]] void stop_at(const TaskRecord& record) {
  fail(ErrorKind::Cancelled, "interrupted at line {}; finished work is kept", record.line);
}

}  // namespace

int for_each_record(const Globals& globals, const RecordJob& job) {
  std::vector<TaskRecord> records = read_records(job, globals.encoding);
  Progress progress(job.label, records.size());
  if (job.on_start) job.on_start(progress);
  int status = 0;
  std::vector<Task> tasks;
  tasks.reserve(records.size());
  for (TaskRecord& record : records) tasks.push_back(std::move(record.task));
  for (size_t i = 0; i < records.size(); ++i) {
    TaskRecord& record = records[i];
    std::function<void()> print;
    try {
      if (record.error.empty()) print = job.handle(tasks[i], tasks);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Cancelled) stop_at(record);
      // Other failures, such as a missing model, would only repeat for every record.
      if (error.kind() != ErrorKind::ContextOverflow) throw;
      record.error = error.what();
    }
    progress.clear();
    if (print) {
      print();
    } else {
      log::warn("{}, line {}: {}", job.path, record.line, record.error);
      if (job.on_bad) job.on_bad(record.line, record.error);
      status = 2;
    }
    flush_output();
    if (globals.interrupted.stop_requested()) stop_at(record);
    progress.advance();
  }
  return status;
}

}  // namespace kvgraft::cli
