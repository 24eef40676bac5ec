#include "solutions/solution.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "library/entry.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::array<std::string_view, 6> kTypeNames = {"date",       "time", "quoted",
                                                        "identifier", "text", "data"};

std::string hex_sha256(std::string_view text) { return to_hex(sha256(bytes_of(text))); }

Json hashes_of(const Solution& solution) {
  const Task& task = solution.task;
  Sha256 verifier;
  verifier.field(task.answer).field(task.test).field(task.entry_point);
  Json hashes = {{"question", hex_sha256(task.question)},
                 {"program", hex_sha256(task.program)},
                 {"answer", hex_sha256(solution.answer)},
                 {"verifier", to_hex(verifier.finish())}};
  if (solution.is_query()) hashes["sql"] = hex_sha256(task.sql);
  if (!solution.file.empty()) hashes["file"] = hex_sha256(solution.file);
  return hashes;
}

TextParameter parameter_from_json(const Json& json) {
  const auto* type = std::ranges::find(kTypeNames, json.at("type").get<std::string>());
  if (type == kTypeNames.end()) fail(ErrorKind::Corrupt, "a parameter is of an unknown type");
  TextParameter parameter{static_cast<Value::Type>(type - kTypeNames.begin()), json.at("value")};
  for (const Json& column : json.value("columns", Json::array())) {
    parameter.columns.push_back({column.at(0), column.at(1)});
  }
  return parameter;
}

void read_feedback(const Json& content, Solution& solution) {
  using Texts = std::vector<std::string>;
  using Times = std::map<std::string, int64_t>;
  for (const std::string& hash : content.value("rejected_sha256", Texts())) solution.rejected[hash];
  for (const std::string& question : content.value("rejected", Texts()))
    solution.rejected[question_hash(question)] = question;
  solution.feedback_ms = content.value("feedback_sha256_ms", Times());
  // Up to library format 4, the times went by the canonical questions themselves.
  for (const auto& [question, time_ms] : content.value("feedback_ms", Times()))
    solution.feedback_ms[hex_sha256(question)] = time_ms;
}

}  // namespace

size_t Solution::answer_lines() const {
  const bool is_a_report = task.answer.empty() && !file.empty();
  return is_a_report ? SIZE_MAX : std::max<size_t>(split_lines(answer).size(), 1);
}

bool Solution::quotes(std::string_view question) const {
  // The strings of a program that reads a file are mostly the names of its columns.
  if (!file.empty()) return false;
  std::string program = task.program;
  for (const TextParameter& parameter : parameters) {
    const size_t at = program.find(parameter.text);
    if (at != std::string::npos) program.erase(at, parameter.text.size());
  }
  return quotes_from(program, question);
}

bool Solution::rejects(std::string_view question) const {
  return !rejected.empty() && rejected.contains(question_hash(question));
}

void Solution::lift_rejection(std::string_view question) {
  rejected.erase(question_hash(question));
}

Checks Solution::checks() const {
  Checks checks;
  if (!task.test.empty()) checks.push_back({Check::Test, true});
  if (!task.answer.empty() && !is_text()) checks.push_back({Check::Answer, true});
  if (checked_by_command) checks.push_back({Check::Command, true});
  if (confirmed) checks.push_back({Check::Person, true});
  return checks;
}

Source Solution::source() const {
  const std::string& body = is_text() ? answer : code();
  return {id, id, body.starts_with(task.question) ? body : task.question + "\n\n" + body};
}

std::string Solution::digest() const {
  return hex_sha256(dump_json(hashes_of(*this))).substr(0, 32);
}

std::string Solution::owner() const { return owner_of(key, digest()); }

std::string solution_key(std::string_view question) {
  std::string text(trim(question));
  unify_line_ends(text);
  return entry_key(EntryKind::Solution, text);
}

std::string question_hash(std::string_view question) {
  return hex_sha256(canonical_question(question));
}

Json json_of(const Solution& solution) {
  const Task& task = solution.task;
  Json json = {{"question", task.question},
               {"program", task.program},
               {"answer", solution.answer},
               {"verifier",
                {{"answer", task.answer},
                 {"test", task.test},
                 {"entry_point", task.entry_point},
                 {"command", solution.checked_by_command}}},
               {"evidence",
                {{"rung", solution.rung},
                 {"model", solution.model},
                 {"tokens_spent", solution.tokens_spent},
                 {"sha256", hashes_of(solution)}}}};
  // These are left out where unused, so that a record of the first release keeps its hash.
  if (solution.is_query()) json["sql"] = task.sql;
  if (!solution.file.empty()) json["file"] = solution.file;
  if (solution.confirmed) json["verifier"]["person"] = true;
  for (const TextParameter& parameter : solution.parameters) {
    Json item = {{"type", kTypeNames.at(static_cast<size_t>(parameter.type))},
                 {"value", parameter.text}};
    for (const Column& column : parameter.columns) {
      item["columns"].push_back(Json::array({column.table, column.name}));
    }
    json["parameters"].push_back(std::move(item));
  }
  for (const auto& [question, pattern, answer] : solution.wordings) {
    json["wordings"].push_back({{"question", question}, {"pattern", pattern}, {"answer", answer}});
  }
  for (const auto& [hash, question] : solution.rejected) json["rejected_sha256"].push_back(hash);
  if (!solution.feedback_ms.empty()) json["feedback_sha256_ms"] = solution.feedback_ms;
  return json;
}

Json local_json_of(const Solution& solution) {
  Json json = json_of(solution);
  for (const auto& [hash, question] : solution.rejected) {
    if (!question.empty()) json["rejected"].push_back(question);
  }
  return json;
}

Solution solution_from_json(const Json& content) try {
  const Json& verifier = content.at("verifier");
  const Json& evidence = content.at("evidence");
  Solution solution{.task = Task{.question = content.at("question"),
                                 .answer = verifier.at("answer"),
                                 .test = verifier.at("test"),
                                 .entry_point = verifier.at("entry_point"),
                                 .program = content.at("program"),
                                 .sql = content.value("sql", "")},
                    .answer = content.at("answer"),
                    .checked_by_command = verifier.at("command"),
                    .rung = evidence.at("rung"),
                    .model = evidence.at("model"),
                    .tokens_spent = evidence.at("tokens_spent"),
                    .confirmed = verifier.value("person", false),
                    .file = content.value("file", "")};
  read_feedback(content, solution);
  for (const Json& item : content.value("parameters", Json::array())) {
    solution.parameters.push_back(parameter_from_json(item));
  }
  for (const Json& item : content.value("wordings", Json::array())) {
    solution.wordings.push_back({item.at("question"), item.at("pattern"), item.at("answer")});
  }
  const Json hashes = hashes_of(solution);
  for (const auto& [part, hash] : hashes.items()) {
    if (evidence.at("sha256").at(part) != hash) {
      fail(ErrorKind::Corrupt, "the {} of the solution to '{}' does not match its hash", part,
           excerpt(solution.task.question, 40));
    }
  }
  return solution;
} catch (const Json::exception& error) {
  fail(ErrorKind::Corrupt, "a solution is malformed: {}", excerpt(error.what(), 160));
}

}  // namespace kvgraft::knowledge
