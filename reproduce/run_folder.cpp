#include "reproduce/run_folder.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "reproduce/report.h"

namespace kvgraft::experiments {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Sizes, samples, bare_samples, reply_tokens,
                                                longest_prompt, store_tokens, token_budget)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Criterion, statement, row, column, relation, value, is_promise)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Protocol::Step, name, criteria)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Protocol, format, kvgraft, started, model, identity,
                                                exactness, context, teacher, teacher_model,
                                                reasoning, hardware, energy, sizes, experiments)

namespace {

namespace fs = std::filesystem;

constexpr const char* kPlan = "plan.json";
constexpr const char* kTasks = "inputs/tasks.jsonl";
constexpr const char* kText = "inputs/text.txt";
constexpr const char* kBefore = "before.sha256";
constexpr const char* kScores = "scores.json";
constexpr const char* kReport = "report.html";
constexpr const char* kAfter = "after.sha256";
constexpr const char* kRemembered = "work/remembered.jsonl";
constexpr const char* kLock = "work/lock";
constexpr uint64_t kLargestFile = uint64_t{256} << 20;

constexpr std::pair<const char*, std::string Record::*> kTextFields[] = {
    {"arm", &Record::arm},     {"item", &Record::item}, {"expected", &Record::expected},
    {"basis", &Record::basis}, {"text", &Record::text}, {"logits_sha256", &Record::logits_sha256}};

std::string raw_name(std::string_view experiment) {
  return fmt::format("raw/{}.jsonl", experiment);
}

std::string indented(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json json_of(const Record& record) {
  Json json = Json::object();
  for (const auto& [name, field] : kTextFields) {
    if (!(record.*field).empty()) json[name] = record.*field;
  }
  if (record.answer) json["answer"] = *record.answer;
  for (const auto& [name, value] : record.numbers) {
    json[name] = value == std::round(value) ? Json(std::llround(value)) : Json(value);
  }
  return json;
}

Record record_from(const Json& json) {
  Record record;
  for (const auto& [name, field] : kTextFields) record.*field = json.value(name, "");
  if (json.contains("answer")) record.answer = json["answer"].get<std::string>();
  for (const auto& [name, value] : json.items()) {
    if (value.is_number()) record.numbers[name] = value;
  }
  return record;
}

Result result_of(const Protocol::Step& step, Records records) {
  Result result{.experiment = &find_experiment(step.name)};
  for (const Record& note : in_arm(records, kNote)) result.notes.push_back(note.text);
  for (const Record& error : in_arm(records, kError)) result.error = error.text;
  std::erase_if(records, [](const Record& record) { return record.arm == kNote; });
  if (result.error.empty()) result.experiment->score(records, result.score);
  for (const Criterion& criterion : step.criteria) {
    result.verdicts.emplace_back(criterion, result.score.judge(criterion));
  }
  return result;
}

/// Calls `read`, and blames `path` if its JSON is not as expected.
template <class Read>
auto reading(const fs::path& path, const Read& read) try {
  return read();
} catch (const Json::exception& error) {
  fail(ErrorKind::Corrupt, "{} is damaged: {}", path.string(), excerpt(error.what(), 160));
}

Json json_in(std::string_view text) { return try_parse_json(text).value_or(Json()); }

/// The path of the first thing in `recorded` that `scored` lacks. It may have more, anywhere.
std::optional<std::string> first_lacking(const Json& recorded, const Json& scored) {
  if (recorded.is_object() && scored.is_object()) {
    for (const auto& [key, value] : recorded.items()) {
      if (const auto path = first_lacking(value, scored.value(key, Json()))) {
        return fmt::format("/{}{}", key, *path);
      }
    }
    return std::nullopt;
  }
  if (recorded.is_array() && scored.is_array()) {
    size_t next = 0;
    for (size_t i = 0; i < recorded.size(); ++i) {
      while (next < scored.size() && first_lacking(recorded[i], scored[next])) ++next;
      if (next++ == scored.size()) return fmt::format("/{}", i);
    }
    return std::nullopt;
  }
  return recorded == scored ? std::nullopt : std::optional<std::string>("");
}

}  // namespace

fs::path RunFolder::report() const { return path_ / kReport; }

bool RunFolder::has_started() const { return fs::exists(path_ / kBefore); }

void RunFolder::require_unused() const {
  if (!fs::exists(path_) || (fs::is_directory(path_) && fs::is_empty(path_))) return;
  if (!has_started() && fs::exists(path_ / kLock)) return;
  fail(ErrorKind::InvalidInput, "{} is in use: name a new or empty folder{}", path_.string(),
       has_started() ? ", or go on with --resume" : "");
}

File RunFolder::claim() const {
  create_private_dir(path_);
  create_private_dir(work());
  File lock = File::append(path_ / kLock);
  if (!lock.try_lock(File::Lock::Exclusive))
    fail(ErrorKind::Busy, "another process is running {}", path_.string());
  return lock;
}

std::string RunFolder::start(const Protocol& protocol, const Inputs& inputs) const {
  write(kPlan, indented(protocol));
  write(kTasks, inputs.tasks_as_json_lines());
  write(kText, inputs.text);
  for (const Protocol::Step& step : protocol.experiments) write(raw_name(step.name), "");
  write_hashes(kBefore, {kPlan, kTasks, kText});
  return to_hex(sha256(bytes_of(read(kBefore))));
}

void RunFolder::append(std::string_view experiment, const Record& record) const {
  File::append(path_ / raw_name(experiment)).write(bytes_of(dump_json(json_of(record)) + '\n'));
}

void RunFolder::remember(const Record& record) const {
  File::append(path_ / kRemembered).write(bytes_of(dump_json(json_of(record)) + '\n'));
}

Records RunFolder::remembered() const {
  if (!fs::exists(path_ / kRemembered)) return {};
  drop_cut_line(kRemembered);
  return records_in(kRemembered);
}

void RunFolder::reopen() const {
  check_hashes(kBefore, {kPlan, kTasks, kText});
  for (const char* name : {kAfter, kScores, kReport}) fs::remove(path_ / name);
  const Protocol plan = protocol();
  for (const Protocol::Step& step : plan.experiments) {
    const std::string name = raw_name(find_experiment(step.name).name);
    drop_cut_line(name);
    std::string lines;
    for (const Record& record : records_in(name)) {
      if (record.arm != kError) lines += dump_json(json_of(record)) + '\n';
    }
    write(name, lines);
  }
}

void RunFolder::drop_cut_line(const std::string& name) const {
  fs::resize_file(path_ / name, read(name).rfind('\n') + 1);
}

Assessment RunFolder::seal() const {
  Assessment assessment = assess();
  write(kScores, indented(assessment));
  write(kReport, html_report(assessment));
  write_hashes(kAfter, outputs());
  return assessment;
}

void RunFolder::check_hashes() const {
  if (!fs::exists(path_ / kPlan)) {
    fail(ErrorKind::NotFound, "{} is no run: it has no {}", path_.string(), kPlan);
  }
  check_hashes(kBefore, {kPlan, kTasks, kText});
  if (!fs::exists(path_ / kAfter) && fs::exists(work()))
    fail(ErrorKind::Corrupt, "{} has not ended; go on with --resume", path_.string());
  check_hashes(kAfter, outputs());
}

Assessment RunFolder::verify() const {
  check_hashes();
  const Protocol plan = protocol();
  try {
    return rescore();
  } catch (const Error& error) {
    if (plan.is_of_this_release()) throw;
    fail(error.kind(), "{}; kvgraft {} made the run and this is {}, so verify it with that release",
         error.what(), excerpt(plan.kvgraft), version());
  }
}

Assessment RunFolder::rescore() const {
  Assessment assessment = assess();
  if (const auto where = first_lacking(json_in(read(kScores)), assessment)) {
    fail(ErrorKind::Corrupt, "{} is not what the raw outputs give, at '{}'",
         (path_ / kScores).string(), excerpt(*where));
  }
  if (assessment.protocol.is_of_this_release() && read(kReport) != html_report(assessment)) {
    fail(ErrorKind::Corrupt, "{} is not what the raw outputs give", report().string());
  }
  return assessment;
}

Protocol RunFolder::protocol() const {
  return reading(path_ / kPlan, [&] {
    const Json json = json_in(read(kPlan));
    if (json.at("format").get<int>() > Protocol().format) {
      fail(ErrorKind::Unavailable, "{} was made by a newer kvgraft", path_.string());
    }
    return json.get<Protocol>();
  });
}

Inputs RunFolder::inputs() const { return Inputs::load(std::array{path_ / kTasks, path_ / kText}); }

Records RunFolder::records(std::string_view experiment) const {
  return records_in(raw_name(experiment));
}

Records RunFolder::records_in(const std::string& name) const {
  return reading(path_ / name, [&] {
    Records records;
    const std::string lines = read(name);
    for (const auto line : split_lines(lines)) records.push_back(record_from(json_in(line)));
    return records;
  });
}

std::vector<std::string> RunFolder::files() const {
  std::vector<std::string> names = outputs();
  names.insert(names.end(), {kPlan, kTasks, kText, kAfter});
  return names;
}

std::string RunFolder::read(std::string_view name) const {
  if (!fs::is_regular_file(path_ / name)) {
    fail(ErrorKind::Corrupt, "{} is missing", (path_ / name).string());
  }
  return read_file(path_ / name, kLargestFile);
}

void RunFolder::write(std::string_view name, std::string_view content) const {
  create_private_dir((path_ / name).parent_path());
  write_file(path_ / name, bytes_of(content), File::Access::Umask);
}

std::string RunFolder::hash_line(const std::string& name) const {
  return fmt::format("{}  {}\n", to_hex(sha256(bytes_of(read(name)))), name);
}

void RunFolder::write_hashes(std::string_view list, const std::vector<std::string>& names) const {
  std::string lines;
  for (const std::string& name : names) lines += hash_line(name);
  write(list, lines);
}

// The names come from us and never from the list, which so cannot lead outside the folder.
void RunFolder::check_hashes(std::string_view list, const std::vector<std::string>& names) const {
  const std::string lines = read(list);
  std::string_view rest = lines;
  for (const std::string& name : names) {
    const std::string line = hash_line(name);
    if (!rest.starts_with(line)) {
      fail(ErrorKind::Corrupt, "{} does not have the hash that {} gives", (path_ / name).string(),
           list);
    }
    rest.remove_prefix(line.size());
  }
  if (!rest.empty()) fail(ErrorKind::Corrupt, "{} has been added to", (path_ / list).string());
}

std::vector<std::string> RunFolder::outputs() const {
  std::vector<std::string> names = {kBefore};
  const Protocol plan = protocol();
  for (const Protocol::Step& step : plan.experiments) {
    names.push_back(raw_name(find_experiment(step.name).name));
  }
  names.insert(names.end(), {kScores, kReport});
  return names;
}

Assessment RunFolder::assess() const {
  Assessment assessment{protocol(), to_hex(sha256(bytes_of(read(kBefore))))};
  for (const Protocol::Step& step : assessment.protocol.experiments) {
    assessment.results.push_back(result_of(step, records(step.name)));
  }
  return assessment;
}

}  // namespace kvgraft::experiments
