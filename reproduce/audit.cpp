// Row 11: whether this very run could be altered unnoticed.

#include "base/error.h"
#include "base/file.h"
#include "base/temp_dir.h"
#include "reproduce/lab.h"

namespace kvgraft::experiments {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUntouched = "untouched";
constexpr const char* kAltered = "one bit altered";

Record verdict_on(const RunFolder& folder, const char* arm, std::string item) {
  Record record{.arm = arm, .item = std::move(item), .numbers = {{"accepted", 1}}};
  try {
    folder.verify();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Corrupt) throw;
    record.numbers["accepted"] = 0;
  }
  return record;
}

void run_audit(Lab& lab) {
  const TempDir scratch(lab.folder().work());
  const RunFolder copy(scratch.path());
  const Protocol protocol = lab.folder().protocol();
  copy.start(protocol, lab.inputs());
  for (const Protocol::Step& step : protocol.experiments) {
    for (const Record& record : lab.folder().records(step.name)) copy.append(step.name, record);
  }
  copy.seal();
  lab.record(verdict_on(copy, kUntouched, "all"));

  for (const std::string& name : copy.files()) {
    const fs::path path = copy.path() / name;
    const std::string original = read_file(path, UINT32_MAX);
    if (original.empty()) continue;
    std::string altered = original;
    altered[altered.size() / 2] ^= 1;
    write_file(path, bytes_of(altered));
    lab.record(verdict_on(copy, kAltered, name));
    write_file(path, bytes_of(original));
  }
}

void score_audit(const Records& records, Score& score) {
  score.table("files");
  for (const char* arm : {kUntouched, kAltered}) {
    score.row(arm).share("accepted", in_arm(records, arm), number_is("accepted", 1));
  }
}

}  // namespace

Experiment audit() {
  return {.row = 11,
          .name = "audit",
          .method =
              "Seal a copy of this run so far, and verify it with no model. Then alter one bit of "
              "each of its files in turn, and verify it again.",
          .paper =
              "Inputs and criteria are hashed before a run and outputs after, so scores can be "
              "checked without the engine.",
          .criteria = {{"An untouched run verifies", kUntouched, "accepted", "=", 1, true},
                       {"No altered run does", kAltered, "accepted", "=", 0, true}},
          .run = run_audit,
          .score = score_audit};
}

}  // namespace kvgraft::experiments
