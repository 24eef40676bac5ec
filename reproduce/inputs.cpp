#include "reproduce/inputs.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "kvgraft/knowledge.h"
#include "kvgraft/workbench.h"

namespace kvgraft::experiments {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestInput = uint64_t{64} << 20;
constexpr size_t kHeldOutEvery = 3;
/// Samples are windows of the text, and none needs more.
constexpr size_t kMostText = size_t{1} << 20;

constexpr std::string_view kExamples =
#include "embedded/examples.jsonl.inc"
    ;

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::find(extensions, fold_case(path.extension().string())) != extensions.end();
}

bool is_text_file(const fs::path& path) { return has_extension(path, {".txt", ".md"}); }

class Reader {
 public:
  explicit Reader(std::string_view encoding) : encoding_(encoding) {}

  void read(const fs::path& path) {
    if (fs::is_directory(path)) return read_folder(path);
    const std::string bytes = read_file(path, kLargestInput);
    if (looks_binary(bytes, encoding_))
      fail(ErrorKind::InvalidInput, "{} is not text", path.string());
    if (!is_text_file(path)) return read_tasks(path, decode_text(bytes, encoding_));
    if (!inputs_.text.empty()) inputs_.text += "\n\n";
    inputs_.text += trim(decode_text(bytes, encoding_));
    inputs_.text = trim(truncate_utf8(inputs_.text, kMostText));
  }

  Inputs finish() && {
    if (inputs_.tasks.empty()) read_tasks("examples", std::string(kExamples));
    if (inputs_.text.empty()) inputs_.text = sample_text();
    return std::move(inputs_);
  }

 private:
  void read_folder(const fs::path& folder) {
    std::set<fs::path> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      const fs::path& path = entry.path();
      if (entry.is_regular_file() && fold_case(path.stem().string()) != "readme" &&
          (is_text_file(path) || has_extension(path, {".jsonl", ".json", ".csv", ".tsv"}))) {
        files.insert(path);
      }
    }
    if (files.empty()) {
      fail(ErrorKind::InvalidInput, "{} holds no task file and no text", folder.string());
    }
    for (const fs::path& file : files) read(file);
  }

  void read_tasks(const fs::path& path, const std::string& text) {
    const std::vector<TaskRecord> records = parse(path, text);
    const std::vector<std::string_view> lines = split_lines(text);
    const Json whole = try_parse_json(text).value_or(Json());
    const bool is_list = whole.is_array() && whole.size() == records.size();
    size_t tested = 0;
    for (size_t i = 0; i < records.size(); ++i) {
      const TaskRecord& record = records[i];
      if (record.task.answer.empty() && !record.task.test.empty()) {
        ++tested;
        continue;
      }
      try {
        if (!record.error.empty()) throw Error(ErrorKind::InvalidInput, record.error);
        add(record.task, fmt::format("{}-{}", path.stem().string(), i + 1),
            is_list ? whole[i] : try_parse_json(lines.at(record.line - 1)).value_or(Json()));
      } catch (const Error& error) {
        log::warn("{}, line {}, is left out: {}", path.string(), record.line, error.what());
      }
    }
    if (tested > 0)
      log::warn("{} tasks of {} have tests but no answer to score", tested, path.string());
  }

  static std::vector<TaskRecord> parse(const fs::path& path, std::string_view text) try {
    std::vector<TaskRecord> records = parse_tasks(text);
    if (std::ranges::any_of(records, &std::string::empty, &TaskRecord::error)) return records;
    throw Error(ErrorKind::InvalidInput, records.empty() ? "it is empty" : records[0].error);
  } catch (const Error& error) {
    fail(ErrorKind::InvalidInput, "{} holds no task: {}", path.string(), error.what());
  }

  void add(const Task& task, const std::string& fallback_id, const Json& fields) {
    Family family{question_of(task, task.id.empty() ? fallback_id : task.id), task.program};
    if (family.answer.empty()) family.program.clear();
    add_relatives(fields, "variants", family);
    add_relatives(fields, "lookalike", family);
    inputs_.tasks.push_back(std::move(family));
  }

  /// The questions under `key`, which holds one record or a list of them. A variant that the task's
  /// program cannot answer is a look-alike.
  void add_relatives(const Json& fields, std::string_view key, Family& family) {
    const Json relatives = fields.is_object() ? fields.value(key, Json()) : Json();
    for (const Json& record : relatives.is_object() ? Json::array({relatives}) : relatives) {
      const Task task = task_from_json(record);
      const bool is_a_variant =
          key == "variants" && !task.answer.empty() && record.value("kind", Json()) != "other";
      std::vector<Question>& questions = is_a_variant ? family.variants : family.lookalikes;
      questions.push_back(question_of(
          task, fmt::format("{}/{}/{}", family.id, is_a_variant ? "variants" : "lookalike",
                            questions.size() + 1)));
    }
  }

  Question question_of(const Task& task, const std::string& id) {
    std::string unique = id;
    while (!ids_.insert(unique).second) unique = fmt::format("{}#{}", unique, ids_.size());
    return {unique, task.question, final_answer(task.answer)};
  }

  std::string_view encoding_;
  Inputs inputs_;
  std::set<std::string> ids_;
};

Json json_of(const Question& question) {
  return {{"question", question.question}, {"answer", question.answer}};
}

bool is_calculation(const Question& question) {
  return std::ranges::any_of(question.answer, is_digit) &&
         std::ranges::any_of(question.question, is_digit);
}

}  // namespace

Inputs Inputs::load(std::span<const fs::path> paths, std::string_view encoding) {
  Reader reader(encoding);
  for (const fs::path& path : paths) reader.read(path);
  return std::move(reader).finish();
}

std::vector<Family> Inputs::library(size_t samples) const {
  const bool are_ready = has_programs();
  std::vector<Family> families;
  size_t place = 0;
  for (const Family& family : tasks) {
    if (are_ready ? !family.program.empty()
                  : !family.answer.empty() && ++place <= samples && place % kHeldOutEvery != 0)
      families.push_back(family);
  }
  std::ranges::stable_partition(families, [](const Family& f) { return !f.variants.empty(); });
  return families;
}

std::vector<Question> Inputs::unseen(size_t samples) const {
  std::vector<Question> questions = held_out(samples);
  std::erase_if(questions, [](const Question& question) { return question.answer.empty(); });
  if (!has_programs() && questions.size() > samples / kHeldOutEvery)
    questions.resize(samples / kHeldOutEvery);
  return questions;
}

std::vector<Question> Inputs::held_out(size_t samples) const {
  std::set<std::string> deposited;
  for (const Family& family : library(samples)) deposited.insert(family.question);
  std::vector<Question> questions(tasks.begin(), tasks.end());
  std::erase_if(questions, [&](const Question& q) { return deposited.contains(q.question); });
  if (has_programs()) std::ranges::stable_partition(questions, is_calculation);
  return questions;
}

bool Inputs::has_programs() const {
  return !std::ranges::all_of(tasks, &std::string::empty, &Family::program);
}

std::string Inputs::tasks_as_json_lines() const {
  std::string lines;
  for (const Family& family : tasks) {
    Json json = {{"id", family.id}};
    json.update(json_of(family));
    if (!family.program.empty()) json["program"] = family.program;
    for (const Question& variant : family.variants) json["variants"].push_back(json_of(variant));
    for (const Question& other : family.lookalikes) json["lookalike"].push_back(json_of(other));
    lines += dump_json(json) + '\n';
  }
  return lines;
}

}  // namespace kvgraft::experiments
